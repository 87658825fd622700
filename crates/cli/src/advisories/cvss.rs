//! Rates CVSS 2 and 3 vectors, by FIRST's formulas for the base score.

use mcp_verify_policy::inspect::Severity;

/// Gives `None` for a malformed vector, and for CVSS 4, whose scores come from a table and not a formula.
pub fn severity(vector: &str) -> Option<Severity> {
    Some(match tenths(vector)? {
        70.. => Severity::High,
        40.. => Severity::Medium,
        _ => Severity::Low,
    })
}

/// Computes ten times the base score.
fn tenths(vector: &str) -> Option<u32> {
    let value =
        |metric: &str| vector.split('/').find_map(|part| part.strip_prefix(metric)?.strip_prefix(':'));
    let weight = |metric: &str, weights: &[(&str, f64)]| {
        weights.iter().find(|(name, _)| Some(*name) == value(metric)).map(|(_, weight)| *weight)
    };
    let harm = |weights: &[(&str, f64)]| {
        let spared = ["C", "I", "A"].into_iter().map(|metric| Some(1.0 - weight(metric, weights)?));
        Some(1.0 - spared.product::<Option<f64>>()?)
    };
    match value("CVSS") {
        None | Some("2.0") => {
            let impact = 10.41 * harm(&[("N", 0.0), ("P", 0.275), ("C", 0.66)])?;
            let ease = 20.0
                * weight("AV", &[("L", 0.395), ("A", 0.646), ("N", 1.0)])?
                * weight("AC", &[("H", 0.35), ("M", 0.61), ("L", 0.71)])?
                * weight("Au", &[("M", 0.45), ("S", 0.56), ("N", 0.704)])?;
            Some(if impact > 0.0 { ((0.6 * impact + 0.4 * ease - 1.5) * 11.76).round() as u32 } else { 0 })
        }
        Some("3.0" | "3.1") => {
            let harm = harm(&[("N", 0.0), ("L", 0.22), ("H", 0.56)])?;
            let (impact, low, high, factor) = match value("S")? {
                "U" => (6.42 * harm, 0.62, 0.27, 1.0),
                "C" => (7.52 * (harm - 0.029) - 3.25 * (harm - 0.02).powi(15), 0.68, 0.5, 1.08),
                _ => return None,
            };
            let ease = 8.22
                * weight("AV", &[("P", 0.2), ("L", 0.55), ("A", 0.62), ("N", 0.85)])?
                * weight("AC", &[("H", 0.44), ("L", 0.77)])?
                * weight("PR", &[("H", high), ("L", low), ("N", 0.85)])?
                * weight("UI", &[("R", 0.62), ("N", 0.85)])?;
            // The score is rounded up, after the error of floating point has been rounded away.
            let score = (factor * (impact + ease)).min(10.0);
            Some(if impact > 0.0 { ((score * 100_000.0).round() as u32).div_ceil(10_000) } else { 0 })
        }
        Some(_) => None,
    }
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
            ("CVSS:4.0/AV:N/AC:L/AT:N/PR:H/UI:N/VC:L/VI:L/VA:N/SC:N/SI:N/SA:N", None),
            ("CVSS:3.1/AV:N", None),
        ] {
            assert_eq!(super::tenths(vector), tenths, "{vector}");
        }
    }
}
