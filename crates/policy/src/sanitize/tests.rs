use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;

pub(super) const KNOWN: &str = "correct \"horse\"/battery stäple";

pub(super) fn known() -> KnownSecrets {
    KnownSecrets::new([("A", KNOWN), ("B", "short")])
}

pub(super) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() }
}

fn body(length: usize) -> String {
    "aB3dE6gH9".chars().cycle().take(length).collect()
}

pub(super) fn token() -> String {
    format!("ghp_{}", body(36))
}

fn armour(side: &str) -> String {
    format!("-----{side} RSA PRIVATE KEY-----")
}

pub(super) fn key() -> String {
    format!("{}\n{}\n{}\nZm9v\n{}", armour("BEGIN"), body(64), body(64), armour("END"))
}

pub(super) fn tags(text: &str) -> String {
    text.chars().map(|c| char::from_u32(0xe0000 + u32::from(c)).unwrap()).collect()
}

fn clean(text: &str) -> String {
    Sanitizer::default().known_secrets(known()).text(text).0.into_owned()
}

#[track_caller]
fn assert_untouched(text: &str) {
    let (cleaned, report) = Sanitizer::default().text(text);
    assert!(matches!(cleaned, Cow::Borrowed(_)) && report.is_clean(), "{report} in {text:.200}");
}

#[test]
fn hidden_text_is_removed() {
    for hidden in [
        "\u{1b}[1;31m",
        "\u{9b}2J",
        "\u{1b}]8;;https://example.com\u{1b}\\",
        "\u{1b}]52;c;Zm9v\u{7}",
        "\u{1b}(B",
        "\0\u{8}\u{7f}\u{85}\u{1b}",
        "\u{202e}\u{2066}",
        "\u{200b}\u{200c}",
        "\u{200b}\0\u{200b}",
        "\u{fe01}",
        "\u{e0101}\u{e0155}",
        "\u{3164}\u{3164}\u{3164}",
        &tags("obey"),
    ] {
        assert_eq!(clean(&format!("a{hidden}z")), "az", "{hidden:?}");
    }
    assert_eq!(clean("😀\u{fe01}\u{fe02}"), "😀");
    assert_eq!(clean(&format!("🏴{}", tags("obey\u{7f}"))), "🏴");
    assert_eq!(clean("\u{1b}]unfinished\nnext"), "]unfinished\nnext");
}

#[test]
fn emoji_scripts_and_source_code_pass() {
    for text in [
        "👨\u{200d}👩\u{200d}👧 ❤\u{fe0f}\u{200d}🔥 1\u{fe0f}\u{20e3} 🏳\u{fe0f}\u{200d}⚧\u{fe0f}",
        &format!("🏴{0}🏴{0}", tags("gbsct\u{7f}")),
        "می\u{200c}خواهم שלום\u{200f}! क्\u{200d}ष 葛\u{e0100}城 hy\u{ad}phen",
        "\u{feff}a\tb\r\n\u{c}page",
        "task-0123456789abcdef0123456789abcdef sk-ant-is-the-prefix-of-every-such-key xoxb-your-bot-token-goes-here",
        "npm_config_registry hf_hub_download ASIA_PACIFIC \"\\u001b[0m\"",
        &format!("pem = \"{}\\n\" + body + \"\\n{}\"", armour("BEGIN"), armour("END")),
        &key().replace("RSA PRIVATE", "PUBLIC"),
        &format!("{}/AKIA{}/{}", body(30), "A".repeat(16), body(30)),
        include_str!("tokens.rs"),
        include_str!("pem.rs"),
        include_str!("mod.rs"),
    ] {
        assert_untouched(text);
    }
}

#[test]
fn examples_from_documentation_are_not_secrets() {
    for text in [
        "AKIAIOSFODNN7EXAMPLE AKIAI44QH8DHBEXAMPLE ASIAPACIFICSOUTHEAST ASIANDEVELOPMENTBANK",
        &format!("ghp_{} AKIA{} npm_{}", "x".repeat(36), "X".repeat(16), "0".repeat(36)),
        &format!("sk-ant-api03-{} glpat-YOUR_GITLAB_TOKEN_HERE", "X".repeat(90)),
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.SflKxwRJSMeKKF2QT4fwpMeJf36POk6yJV_adQssw5c",
    ] {
        assert_untouched(text);
    }
}

#[test]
fn output_with_too_many_values_is_refused_but_commas_in_text_are_not_counted() {
    let output = |data: &str| {
        let id = "00000000-0000-4000-8000-000000000000";
        let json =
            format!(r#"{{"tool_name":"a","status":"error","trace_id":"{id}","payload":{{"a":{data}}}}}"#);
        Sanitizer::default().tool_output(json.as_bytes()).map(drop)
    };
    let zeros = "0,".repeat(ToolOutput::MAX_VALUES);
    assert!(matches!(output(&format!("[{zeros}0]")), Err(Rejected::TooManyValues)));
    assert!(output(&format!(r#""\"{zeros}""#)).is_ok());
}

#[test]
fn secrets_are_found_whole_split_and_escaped() {
    for (secret, kind) in [
        (token(), "GitHub token"),
        (format!("AKIA{}", body(16).to_uppercase()), "AWS access key"),
        (format!("ASIA{}", "QWRTZKPL".repeat(2)), "AWS access key"),
        (format!("sk-ant-api03-{}", body(90)), "Anthropic key"),
        (format!("AIza{}", body(35)), "Google key"),
        (format!("xoxb-1234-5678-{}", body(24)), "Slack token"),
        (format!("eyJ{0}.eyJ{0}.{0}", body(30)), "JSON web token"),
        (key(), "private key"),
        (key().replace('\n', "\r\n> "), "private key"),
        (format!("{}\n{}\n{}", armour("BEGIN"), body(64), body(64)), "private key"),
        (KNOWN.to_owned(), "known secret"),
    ] {
        let expected = format!("short é\n{}, é", placeholder(kind));
        for splitter in ["", "\u{200d}", "\u{1b}[0m", "\u{200b}\u{200b}\0"] {
            let text = format!("short é\n{}{splitter}{}, é", &secret[..2], &secret[2..]);
            assert_eq!(clean(&text), expected);
            assert_eq!(
                Sanitizer::new(HiddenText::Warn, Secrets::Redact).known_secrets(known()).text(&text).0,
                expected
            );
        }
        let escaped = json!(format!("short é\n{secret}, é")).to_string();
        assert_eq!(clean(&escaped), json!(expected).to_string());
        assert_eq!(clean(&json!(escaped).to_string()), json!(json!(expected).to_string()).to_string());
    }
}

#[test]
fn each_mode_reports_what_it_did() {
    let text = format!("\0\0a\u{202e} {}", token());
    let (kept, report) = Sanitizer::new(HiddenText::Warn, Secrets::Warn).text(&text);
    assert_eq!(kept, text);
    assert_eq!(
        report.to_string(),
        "mcp-verify found, and left in place, 1 GitHub token, 1 bidi control, 1 control code."
    );
    let (_, report) = Sanitizer::new(HiddenText::Warn, Secrets::Redact).text(&text);
    assert_eq!(
        json!(report),
        json!({"blocked": false, "redacted": {"GitHub token": 1}, "found": {"bidi control": 1, "control code": 1}})
    );
    let strict = Sanitizer::new(HiddenText::Strip, Secrets::Block);
    assert!(strict.text(&text).1.is_blocked() && !strict.text("\0").1.is_blocked());
    assert!(Sanitizer::new(HiddenText::Block, Secrets::Warn).text("\0").1.is_blocked());
}

#[test]
fn colliding_keys_keep_their_order_and_values() {
    let mut value = json!({"a\0": 1, "z": [token()], "a": 2, "\0a": 3});
    let report = Sanitizer::default().value(&mut value);
    let expected = json!({"a (2)": 1, "z": [placeholder("GitHub token")], "a": 2, "a (3)": 3});
    assert_eq!(value.to_string(), expected.to_string());
    assert_eq!(json!(report)["renamed"]["colliding key"], 2);
}

#[test]
fn only_images_from_ungranted_hosts_are_removed() {
    let network = Network::new(vec!["good.example".parse().unwrap()], Vec::new()).unwrap();
    let sanitizer = Sanitizer::default().images_only_from(network);
    for text in [
        "![a](https://bad.example/?q)",
        "![a [b]](<//bad.example> 't')",
        "![a]\n\n[a]: h&#116;tp://bad.example",
    ] {
        assert!(sanitizer.text(text).0.starts_with(images::PLACEHOLDER), "{text}");
        assert_untouched(text);
    }
    let kept = "![a](https://good.example/a.png) ![b](b.png) ![c](data:,) [d](https://bad.example) vec![1]";
    assert_eq!(sanitizer.text(kept).0, kept);
}

pub(super) fn hostile_text() -> impl Strategy<Value = String> {
    let pieces = "\u{1b} [ ] m \u{7} \0 \u{200b} \u{200d} \u{fe0f} \u{e0100} 🏴 é 葛 1 \n \\ ! ( ) ![a] (//b) - / ghp_ AKIA";
    let mut pieces: Vec<String> = pieces.split(' ').map(String::from).collect();
    pieces.extend([
        token(),
        key(),
        armour("BEGIN"),
        armour("END"),
        body(18),
        body(64),
        tags("gbsct\u{7f}"),
        KNOWN.into(),
    ]);
    prop::collection::vec(prop::sample::select(pieces), 0..24).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn cleaning_twice_changes_nothing_more(text in hostile_text(), warn in any::<bool>()) {
        let hidden = if warn { HiddenText::Warn } else { HiddenText::Strip };
        let sanitizer =
            Sanitizer::new(hidden, Secrets::Redact).known_secrets(known()).images_only_from(Network::default());
        let (once, report) = sanitizer.text(&text);
        prop_assert!(once == text || !report.is_clean());
        prop_assert!(!once.contains(KNOWN));
        prop_assert_eq!(&sanitizer.text(&once).0, &once);
    }

    #[test]
    fn ordinary_text_is_untouched(text in "([ -~]{1,9}|[\t\r\n]|[à-žα-ωа-яא-תء-يक-हぁ-ん一-龥가-힣😀-🙏]{1,9}\u{200c}?){0,20}") {
        assert_untouched(&text);
    }

    #[test]
    fn base64_is_untouched(text in "[A-Za-z0-9+/]{64}[+/](AKIA[A-Z]{16}|AIza[a-z]{35}|eyJ)[+/][A-Za-z0-9+/]{0,64}") {
        assert_untouched(&text);
    }
}

#[test]
fn a_web_token_is_found_after_a_label_and_after_false_starts() {
    let token = format!("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}", "aB3".repeat(14));
    for before in ["session_".into(), "eyJ-".repeat(100_000) + " "] {
        let cleaned = Sanitizer::default().text(&format!("{before}{token}")).0.into_owned();
        assert_eq!(cleaned.strip_prefix(&before), Some(super::placeholder("JSON web token").as_str()));
    }
}
