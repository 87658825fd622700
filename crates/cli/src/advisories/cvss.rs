//! Rates CVSS 2, 3 and 4 vectors by their base score.

use mcp_verify_policy::inspect::Severity;

/// The metrics that CVSS 4 counts towards its base score, after the part that names the version.
const BASE_OF_4: [&str; 12] = ["CVSS", "AV", "AC", "AT", "PR", "UI", "VC", "VI", "VA", "SC", "SI", "SA"];

/// Gives `None` for a malformed vector.
pub fn severity(vector: &str) -> Option<Severity> {
    Some(match tenths(vector)? {
        70.. => Severity::High,
        40.. => Severity::Medium,
        _ => Severity::Low,
    })
}

/// Computes ten times the base score.
fn tenths(vector: &str) -> Option<u32> {
    // CVSS 4 has one formula for all metrics, so a flaw would seem milder while no exploit of it is reported.
    let is_base = |part: &&str| {
        !vector.starts_with("CVSS:4")
            || part.split_once(':').is_some_and(|(name, _)| BASE_OF_4.contains(&name))
    };
    let parts: Vec<_> = vector.trim_start_matches("CVSS:2.0/").split('/').filter(is_base).collect();
    let score = parts.join("/").parse::<polycvss::Vector>().ok()?.base_score();
    Some((f64::from(score) * 10.0).round() as u32)
}

#[cfg(test)]
mod tests {
    #[test]
    fn vectors_get_their_published_scores() {
        for (vector, tenths) in [
            ("CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H", Some(98)),
            ("CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:C/C:H/I:H/A:H", Some(100)),
            ("CVSS:3.0/AV:N/AC:L/PR:N/UI:R/S:C/C:L/I:L/A:N", Some(61)),
            ("CVSS:3.1/AV:L/AC:H/PR:L/UI:N/S:U/C:H/I:H/A:H/E:U", Some(70)),
            ("CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:C/C:N/I:N/A:N", Some(0)),
            ("AV:N/AC:L/Au:N/C:P/I:P/A:P", Some(75)),
            ("AV:N/AC:M/Au:N/C:N/I:P/A:N", Some(43)),
            ("CVSS:4.0/AV:N/AC:L/AT:N/PR:H/UI:N/VC:L/VI:L/VA:N/SC:N/SI:N/SA:N", Some(51)),
            ("CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:N/VI:N/VA:H/SC:N/SI:N/SA:N/E:U", Some(87)),
            ("CVSS:3.1/AV:N", None),
        ] {
            assert_eq!(super::tenths(vector), tenths, "{vector}");
        }
    }
}
