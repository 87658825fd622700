//! ECMA-262 patterns whose worst case is paid for before each match.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use fancy_regex::{Assertion, Expr, Regex, RegexBuilder};
use jsonschema_regex::{Search, search_form};

use super::counting::Term;
use super::pattern_syntax::portable;
use super::{InvalidSchema, meter};

/// The longest pattern. Zod's longest, for IPv6, has about 700 bytes.
const MAX_LENGTH: usize = 4096;

/// What the patterns of one schema may compile to, in states: some tens of megabytes.
const MAX_STATES: u64 = 100_000;

/// A class such as `\p{L}`, or an automaton of its own, weighs as much as this many states.
const HEAVY_WEIGHT: u64 = 200;

/// A count that the engine would expand to more states than this is left to the counting matcher.
const MAX_EXPANSION: u64 = 256;

/// On a text up to this long, the counting matcher takes lookarounds too. It pays for the steps that
/// it takes, where the engine must pay for its worst case.
const SHORT_TEXT: usize = 1 << 16;

/// What a plain class weighs in the counting matcher, where each has an automaton of its own.
const CLASS_WEIGHT: u64 = 20;

/// The engine does not say how often it backtracked, so a match is tried under growing limits.
const BACKTRACKS: [usize; 5] = [4, 64, 1 << 10, 1 << 14, 1 << 18];

/// The patterns of one schema, each compiled once.
#[derive(Default)]
pub(super) struct Patterns {
    compiled: HashMap<(String, bool), Arc<Pattern>>,
    weight: u64,
}

#[derive(Debug)]
pub(super) struct Pattern {
    pub source: String,
    /// The source in the spelling that the validator reads.
    pub portable: String,
    translated: String,
    shape: Shape,
    /// If there is one, it matches in place of the engines, on texts up to this length.
    counting: Option<(Term, usize)>,
    engines: [OnceLock<Option<Regex>>; BACKTRACKS.len()],
}

/// Between two backtracks, a text of length n costs at most `states` × n ^ `degree`.
#[derive(Clone, Copy, Debug, Default)]
struct Shape {
    states: u64,
    degree: u32,
    /// What it costs to compile.
    weight: u64,
    /// What it costs to compile for the counting matcher.
    counting_weight: u64,
    /// Whether it has a large count, or repeats something that backtracks.
    has_costly_repeat: bool,
    backtracks: bool,
}

impl Patterns {
    /// Compiles the value of a `pattern` keyword.
    pub fn compile(&mut self, source: &str) -> Result<Arc<Pattern>, InvalidSchema> {
        self.build(source, true)
    }

    /// Compiles a key of `patternProperties`. The validator matches these too, and it counts only in
    /// `^X{m,n}$`.
    pub fn compile_for_validator(&mut self, source: &str) -> Result<Arc<Pattern>, InvalidSchema> {
        self.build(source, false)
    }

    fn build(&mut self, source: &str, may_count: bool) -> Result<Arc<Pattern>, InvalidSchema> {
        let key = (source.to_owned(), may_count);
        if let Some(pattern) = self.compiled.get(&key) {
            return Ok(Arc::clone(pattern));
        }
        let too_large = || InvalidSchema("its patterns are too large".into());
        let invalid = || InvalidSchema(format!("it has a pattern that is not valid ECMA-262: {source}"));
        if source.len() > MAX_LENGTH {
            return Err(too_large());
        }
        let portable = portable(source);
        let translated = jsonschema_regex::to_rust_regex(&portable).map_err(|()| invalid())?.into_owned();
        let tree = Expr::parse_tree(&translated).map_err(|_| invalid())?;
        let shape = Shape::of(&tree.expr).ok_or_else(invalid)?;
        let mut counting = None;
        if shape.has_costly_repeat || may_count && shape.backtracks {
            self.add_weight(shape.counting_weight).ok_or_else(too_large)?;
            let is_one_class =
                || matches!(search_form(&portable, &translated), Some(Search::RepeatedClass(_)));
            counting = (may_count || is_one_class()).then(|| Term::of(&tree.expr)).flatten();
        }
        let counting =
            counting.map(|term| (term, if shape.has_costly_repeat { usize::MAX } else { SHORT_TEXT }));
        let pattern = Pattern {
            source: source.into(),
            portable,
            translated,
            shape,
            counting,
            engines: Default::default(),
        };
        if pattern.counting.is_none() || !shape.has_costly_repeat {
            self.add_weight(shape.weight).ok_or_else(too_large)?;
            pattern.engine(0).ok_or_else(invalid)?;
        }
        Ok(Arc::clone(self.compiled.entry(key).or_insert(pattern.into())))
    }

    fn add_weight(&mut self, weight: u64) -> Option<()> {
        self.weight = self.weight.saturating_add(weight).saturating_add(HEAVY_WEIGHT);
        (self.weight <= MAX_STATES).then_some(())
    }
}

impl Pattern {
    /// Whether it matches anywhere in the text, or `None` once the meter has run out.
    pub fn is_match(&self, text: &str) -> Option<bool> {
        if let Some((counting, _)) = self.counting.as_ref().filter(|(_, longest)| text.len() <= *longest) {
            return counting.is_match(text);
        }
        let Shape { states, degree, backtracks, .. } = self.shape;
        let run = (text.len() as u64 + 1).saturating_pow(degree.max(1)).saturating_mul(states);
        for (tier, limit) in BACKTRACKS.into_iter().enumerate() {
            let runs = if backtracks { limit as u64 + 1 } else { 1 };
            meter::spend(run.saturating_add(8).saturating_mul(runs)).then_some(())?;
            if let Some(Ok(matched)) = self.engine(tier).map(|engine| engine.is_match(text)) {
                return Some(matched);
            }
        }
        meter::spend(u64::MAX);
        None
    }

    fn engine(&self, tier: usize) -> Option<&Regex> {
        let build = || RegexBuilder::new(&self.translated).backtrack_limit(BACKTRACKS[tier]).build().ok();
        self.engines[tier].get_or_init(build).as_ref()
    }
}

impl Shape {
    /// Measures a pattern. It returns `None` for what only other dialects have, such as recursion.
    fn of(expr: &Expr) -> Option<Self> {
        let mut shape = Self::default();
        for child in expr.children_iter() {
            let child = Self::of(child)?;
            shape.states = shape.states.saturating_add(child.states);
            shape.weight = shape.weight.saturating_add(child.weight);
            shape.counting_weight += child.counting_weight;
            shape.has_costly_repeat |= child.has_costly_repeat;
            shape.degree = shape.degree.max(child.degree);
            shape.backtracks |= child.backtracks;
        }
        let leaf = |weight| Self { states: 1, weight, counting_weight: weight.max(CLASS_WEIGHT), ..shape };
        let (states, weight) = (shape.states.saturating_add(1), shape.weight.saturating_add(HEAVY_WEIGHT));
        let backtracking = Self { states, weight, backtracks: true, ..shape };
        Some(match expr {
            Expr::Concat(_) | Expr::Alt(_) | Expr::Group(_) => shape,
            Expr::Delegate { inner, casei } if *casei || inner.contains(r"\p") || inner.contains(r"\P") => {
                leaf(HEAVY_WEIGHT)
            }
            Expr::Delegate { inner, .. } => leaf(1 + inner.len() as u64 / 8),
            Expr::Literal { casei: false, .. } => Self { counting_weight: 1, ..leaf(1) },
            Expr::Empty | Expr::Any { .. } | Expr::Literal { .. } => leaf(1),
            Expr::Assertion(Assertion::StartText | Assertion::EndText) => leaf(1),
            Expr::Repeat { lo, hi, .. } => {
                let copies = if *hi == usize::MAX { *lo } else { *hi.max(lo) }.max(1) as u64;
                let weight = shape.weight.saturating_mul(copies);
                Self {
                    states: shape.states.saturating_mul(copies),
                    weight,
                    has_costly_repeat: shape.has_costly_repeat
                        || *hi > 1 && shape.backtracks
                        || copies > 1 && weight > MAX_EXPANSION,
                    degree: if shape.backtracks { shape.degree + u32::from(*hi == usize::MAX) } else { 1 },
                    ..shape
                }
            }
            Expr::Backref { .. } => Self { degree: 1, ..backtracking },
            Expr::Assertion(_)
            | Expr::LookAround(..)
            | Expr::Conditional { .. }
            | Expr::BackrefExistsCondition { .. } => backtracking,
            _ => return None,
        })
    }
}
