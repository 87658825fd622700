//! Tests text for classes of ASCII bytes, eight bytes at a time.
//!
//! Every byte of a result passes such a test. The release build is optimised for size, and so makes no vector
//! instructions of a loop over single bytes.

use std::ops::RangeInclusive;

const ONES: u64 = u64::MAX / 255;
const TOP_BITS: u64 = ONES << 7;

/// Whether every byte is in one of the ranges, which must be of ASCII.
#[inline(always)]
pub fn all_in(bytes: &[u8], ranges: &[RangeInclusive<u8>]) -> bool {
    let (words, rest) = bytes.as_chunks();
    words.iter().all(|word| members(*word, ranges) == TOP_BITS)
        && rest.iter().all(|byte| ranges.iter().any(|range| range.contains(byte)))
}

/// Whether any byte is in one of the ranges, which must be of ASCII.
#[inline(always)]
pub fn any_in(bytes: &[u8], ranges: &[RangeInclusive<u8>]) -> bool {
    let (words, rest) = bytes.as_chunks();
    words.iter().any(|word| members(*word, ranges) != 0)
        || rest.iter().any(|byte| ranges.iter().any(|range| range.contains(byte)))
}

/// Sets the top bit of each byte that is in a range, and clears every other bit.
#[inline(always)]
fn members(bytes: [u8; 8], ranges: &[RangeInclusive<u8>]) -> u64 {
    let word = u64::from_ne_bytes(bytes);
    // Adding 128 - n to seven bits sets the eighth exactly if they were n or more, and never carries further.
    let at_least = |n: u8| (word & !TOP_BITS) + ONES * u64::from(128 - n);
    let found =
        ranges.iter().fold(0, |found, range| found | at_least(*range.start()) & !at_least(range.end() + 1));
    found & !word & TOP_BITS
}

#[cfg(test)]
mod tests {
    use super::{all_in, any_in};

    #[test]
    fn each_byte_is_judged_alone_at_every_place() {
        let ranges = [0..=8, b'"'..=b'"', b'a'..=0x7f];
        for (byte, place) in (0..=255).flat_map(|byte| (0..19).map(move |place| (byte, place))) {
            let among =
                |other: u8| std::array::from_fn::<_, 19, _>(|at| if at == place { byte } else { other });
            let expected = ranges.iter().any(|range| range.contains(&byte));
            for inside in [0, 0x7f] {
                assert_eq!(all_in(&among(inside), &ranges), expected, "{byte} at {place}");
            }
            for outside in [9, 0x80, 0xff] {
                assert_eq!(any_in(&among(outside), &ranges), expected, "{byte} at {place}");
            }
        }
    }
}
