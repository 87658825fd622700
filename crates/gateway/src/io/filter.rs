//! Cleans a stream of plain text, such as a server's stderr.

use std::io::{self, BufRead, BufReader, Read, Write};

use mcp_verify_policy::sanitize::{Lines, Report, Sanitizer};

/// The most of one line that is held. A longer line goes out in parts.
const HELD: usize = 4 * Lines::OVERLAP;

/// Copies `input` to `output` until it ends, cleaning and flushing each line. Bytes that are not
/// UTF-8 become U+FFFD. Under `block`, a notice takes the place of the offending line.
pub fn filter(input: impl Read, mut output: impl Write, sanitizer: &Sanitizer) -> io::Result<Report> {
    let mut input = BufReader::new(input);
    let mut lines = Lines::new(sanitizer);
    let mut total = Report::default();
    let mut held = Vec::new();
    let mut withholding = false;
    loop {
        let room = HELD.saturating_sub(held.len()).max(Lines::OVERLAP);
        let read = input.by_ref().take(room as u64).read_until(b'\n', &mut held)?;
        if held.is_empty() {
            return Ok(total);
        }
        let ends_line = read < room || held.ends_with(b"\n");
        let unfinished = if ends_line { Vec::new() } else { held.split_off(last_character(&held)) };
        let text = String::from_utf8_lossy(&held);
        let (now, later) = text.split_at(if ends_line { text.len() } else { lines.split_point(&text) });
        let (cleaned, report) = lines.clean(now);
        if !withholding {
            withholding = report.is_blocked();
            if withholding { writeln!(output, "[{report}]") } else { output.write_all(cleaned.as_bytes()) }?;
            output.flush()?;
        }
        total.merge(report);
        withholding &= !ends_line;
        held = [later.as_bytes(), &unfinished].concat();
    }
}

/// Where the last character starts, since the rest of it may be unread.
fn last_character(bytes: &[u8]) -> usize {
    let is_start = |at: &usize| bytes[*at] & 0xc0 != 0x80;
    (0..bytes.len()).rev().take(4).find(is_start).unwrap_or(bytes.len())
}

#[cfg(test)]
mod tests {
    use mcp_verify_policy::sanitize::{HiddenText, Secrets};
    use mcp_verify_policy::secrets::KnownSecrets;

    use super::*;

    const BODY: &str = "aB3dE6gH9aB3dE6gH9aB3dE6gH9aB3dE6gH9";

    fn filtered(input: &str, secrets: Secrets) -> String {
        let known = "first line of a value\nsecond line of a value".to_owned();
        let sanitizer =
            Sanitizer::new(HiddenText::Strip, secrets).known_secrets(KnownSecrets::new([("VALUE", known)]));
        let mut output = Vec::new();
        filter(input.as_bytes(), &mut output, &sanitizer).unwrap();
        String::from_utf8(output).unwrap()
    }

    #[test]
    fn a_key_that_spans_lines_is_redacted() {
        for prefix in ["", "12:00 INFO "] {
            let [begin, end] =
                ["BEGIN", "END"].map(|side| format!("{prefix}-----{side} PRIVATE KEY-----\r\n"));
            let line = format!("{prefix}{BODY}\u{1b}[0m{BODY}\r\n");
            let key = format!("{begin}{line}{line}{prefix}Zm8=\r\n{end}{BODY}{BODY}");
            let expected = format!("{begin}[mcp-verify:redacted private key]\n{end}{BODY}{BODY}");
            assert_eq!(filtered(&key, Secrets::Redact), expected);
            assert_eq!(filtered(&key, Secrets::Warn), key.replace("\u{1b}[0m", ""));
            let mention = format!("{begin}is the header\n");
            assert_eq!(filtered(&mention, Secrets::Redact), mention);
        }
    }

    #[test]
    fn a_known_value_that_spans_lines_is_redacted() {
        assert!(
            !filtered("first line of a value\nsecond line of a value\n", Secrets::Redact).contains("value")
        );
    }

    #[test]
    fn a_long_line_is_cleaned_across_its_edges() {
        for edge in [HELD - Lines::OVERLAP, HELD] {
            for before in [1, 3, 20, 37] {
                let (start, end) = ("!".repeat(edge - before), "文".repeat(HELD / 2));
                let output = filtered(&format!("{start}ghp_{BODY}{end}"), Secrets::Redact);
                assert!(
                    output == format!("{start}[mcp-verify:redacted GitHub token]{end}"),
                    "{edge} {before}"
                );
            }
        }
    }

    #[test]
    fn block_withholds_the_offending_line_alone() {
        let input = format!("one\nghp_{BODY} {}\nthree", "x".repeat(2 * HELD));
        let expected = "one\n[mcp-verify withheld output that held 1 GitHub token.]\nthree";
        assert_eq!(filtered(&input, Secrets::Block), expected);
    }

    #[test]
    fn output_does_not_wait_for_the_end_of_input() {
        struct Broken;
        impl Read for Broken {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                Err(io::ErrorKind::BrokenPipe.into())
            }
        }
        for (input, least) in [("line\n".to_owned(), 5), ("x".repeat(3 * HELD), 2 * HELD)] {
            let mut output = io::BufWriter::new(Vec::new());
            assert!(filter(input.as_bytes().chain(Broken), &mut output, &Sanitizer::default()).is_err());
            assert!(output.get_ref().len() >= least);
        }
    }
}
