use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};

/// Parses an instant (`2027-06-01T12:00:00Z`), a UTC date (`2027-06-01`) or a span from now (`90d`).
pub fn parse(text: &str) -> Result<Timestamp, String> {
    let in_utc = |time: civil::DateTime| TimeZone::UTC.to_timestamp(time);
    let from_now = |span: Span| Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_add(span);
    text.parse()
        .or_else(|_| in_utc(text.parse()?))
        .or_else(|_| Timestamp::from_second(from_now(text.parse()?)?.timestamp().as_second()))
        .map_err(|_| "write a date (2027-06-01), a time (2027-06-01T12:00:00Z) or a span (90d, 12h)".into())
}
