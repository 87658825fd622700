//! A matcher for patterns with large counts, such as `^\p{L}{1,256}$`, or with lookarounds.
//!
//! The regex engine compiles `X{1,n}` to n copies of `X`, which honest schemas take past any limit.
//! This one keeps a count as a count. It maps a set of positions in the text to the set at which a
//! term can end, and pays for each step as it goes.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use fancy_regex::{Assertion, Expr, LookAround};
use regex::Regex;

use super::cost::STEP;
use super::meter::spend;

/// A pattern without backreferences.
#[derive(Debug)]
pub(super) enum Term {
    Literal(String),
    /// One character of a class.
    Class(Regex),
    Start,
    End,
    /// A word boundary if true, and the lack of one if false.
    WordBoundary(bool),
    Sequence(Vec<Term>),
    Choice(Vec<Term>),
    Repeat(Box<Term>, RangeInclusive<usize>),
    Around(Box<Term>, LookAround),
}

/// Byte offsets into the text, in ascending order and each once.
type Positions = Vec<usize>;

impl Term {
    /// Converts a parsed pattern, unless this matcher cannot express it.
    pub fn of(expr: &Expr) -> Option<Self> {
        let all = |exprs: &[Expr]| exprs.iter().map(Self::of).collect::<Option<Vec<_>>>();
        Some(match expr {
            Expr::Empty => Self::Sequence(Vec::new()),
            Expr::Literal { val, casei: false } => Self::Literal(val.clone()),
            Expr::Literal { .. } | Expr::Any { .. } | Expr::Delegate { .. } => {
                let mut class = String::new();
                expr.to_str(&mut class, 0);
                Self::Class(Regex::new(&class).ok()?)
            }
            Expr::Assertion(Assertion::StartText) => Self::Start,
            Expr::Assertion(Assertion::EndText) => Self::End,
            Expr::Assertion(Assertion::WordBoundary) => Self::WordBoundary(true),
            Expr::Assertion(Assertion::NotWordBoundary) => Self::WordBoundary(false),
            Expr::Group(inner) => Self::of(inner)?,
            Expr::Concat(parts) => Self::Sequence(all(parts)?),
            Expr::Alt(choices) => Self::Choice(all(choices)?),
            Expr::Repeat { child, lo, hi, .. } if lo <= hi => {
                Self::Repeat(Self::of(child)?.into(), *lo..=*hi)
            }
            Expr::LookAround(inner, kind) => Self::Around(Self::of(inner)?.into(), *kind),
            _ => return None,
        })
    }

    /// Whether it matches anywhere in the text. `None` once the meter has run out.
    pub fn is_match(&self, text: &str) -> Option<bool> {
        let is_anchored = matches!(self, Self::Sequence(parts) if matches!(parts.first(), Some(Self::Start)));
        let starts = if is_anchored { vec![0] } else { everywhere(text)? };
        Some(!self.ends(text, starts)?.is_empty())
    }

    fn ends(&self, text: &str, mut positions: Positions) -> Option<Positions> {
        pay(positions.len() + 1)?;
        match self {
            Self::Literal(literal) => {
                positions.retain(|&at| text[at..].starts_with(literal));
                positions.iter_mut().for_each(|at| *at += literal.len());
            }
            Self::Class(class) => positions.retain_mut(|at| {
                let start = std::mem::replace(at, text.ceil_char_boundary(*at + 1));
                class.is_match(&text[start..*at])
            }),
            Self::Start => positions.retain(|&at| at == 0),
            Self::End => positions.retain(|&at| at == text.len()),
            Self::WordBoundary(wanted) => {
                let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
                positions.retain(|&at| {
                    (text[..at].ends_with(is_word) != text[at..].starts_with(is_word)) == *wanted
                });
            }
            Self::Sequence(parts) => {
                for part in parts {
                    positions = part.ends(text, positions)?;
                    if positions.is_empty() {
                        break;
                    }
                }
            }
            Self::Choice(choices) => {
                let ends = choices.iter().map(|choice| choice.ends(text, positions.clone()));
                positions = ends.collect::<Option<Vec<_>>>()?.concat();
                positions.sort_unstable();
                positions.dedup();
            }
            Self::Repeat(term, counts) => {
                return term.repeated(text, positions, *counts.start(), *counts.end());
            }
            Self::Around(term, kind @ (LookAround::LookAhead | LookAround::LookAheadNeg)) => {
                for at in std::mem::take(&mut positions) {
                    let is_found = !term.ends(text, vec![at])?.is_empty();
                    positions.extend((is_found == (*kind == LookAround::LookAhead)).then_some(at));
                }
            }
            Self::Around(term, kind @ (LookAround::LookBehind | LookAround::LookBehindNeg)) => {
                let ends = term.ends(text, everywhere(text)?)?;
                positions.retain(|at| ends.binary_search(at).is_ok() == (*kind == LookAround::LookBehind));
            }
        }
        Some(positions)
    }

    fn repeated(&self, text: &str, mut front: Positions, least: usize, most: usize) -> Option<Positions> {
        let mut reached = HashSet::new();
        for count in 0..=most {
            // Past the least count, a position that was reached with fewer repeats has nothing to add.
            front.retain(|&at| count < least || reached.insert(at));
            if front.is_empty() || count == most {
                break;
            }
            front = self.ends(text, front)?;
        }
        pay(reached.len())?;
        let mut ends = Vec::from_iter(reached);
        ends.sort_unstable();
        Some(ends)
    }
}

fn everywhere(text: &str) -> Option<Positions> {
    pay(text.len())?;
    Some(text.char_indices().map(|(at, _)| at).chain([text.len()]).collect())
}

fn pay(positions: usize) -> Option<()> {
    spend(positions as u64 * STEP / 2).then_some(())
}
