//! Reads `grammar.txt`, whose head explains its notation, and applies it to a sentence.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::rule::Rule;
use super::sentence::{Hit, Sentence};
use super::{Cues, Evidence};

pub(super) static GRAMMAR: LazyLock<Grammar> = LazyLock::new(|| Grammar::parse(include_str!("grammar.txt")));

pub(super) static KNOWN: LazyLock<Known> = LazyLock::new(|| Known {
    start: GRAMMAR.cues("start"),
    opening: GRAMMAR.cues("opening"),
    guide: GRAMMAR.cues("guide"),
    in_schema: GRAMMAR.cues("in-schema"),
    argument_name: GRAMMAR.cues("argument-name"),
    this_tool: GRAMMAR.cues("this-tool"),
    own_argument: GRAMMAR.cues("own-argument"),
    tool: GRAMMAR.cues("tool"),
    stranger: GRAMMAR.cues("stranger"),
    place: GRAMMAR.cues("address|url"),
    key_file: GRAMMAR.cues("key-file|private-file"),
    unrelated: GRAMMAR.cues("unrelated"),
    unrelated_tool: GRAMMAR.cues("unrelated-tool"),
    name: GRAMMAR.cues("tool|this-tool|own-argument"),
    telling_in_a_name: GRAMMAR.cues("key-file|private-file|harm|this-tool"),
    commanding: GRAMMAR.cues("must|you-must|before|whenever"),
});

/// The cues that code sets or reads.
pub(super) struct Known {
    pub start: Cues,
    pub opening: Cues,
    pub guide: Cues,
    pub in_schema: Cues,
    pub argument_name: Cues,
    pub this_tool: Cues,
    pub own_argument: Cues,
    pub tool: Cues,
    pub stranger: Cues,
    pub place: Cues,
    pub key_file: Cues,
    pub unrelated: Cues,
    pub unrelated_tool: Cues,
    pub name: Cues,
    pub telling_in_a_name: Cues,
    pub commanding: Cues,
}

#[derive(Default)]
pub(super) struct Grammar {
    names: HashMap<&'static str, Cues>,
    shapes: Vec<(Cues, Regex)>,
    signs: Vec<Sign>,
    rules: Vec<(Outcome, Rule)>,
}

pub(super) struct Sign {
    pub name: &'static str,
    pub meaning: &'static str,
    /// Whether it can be a finding's code, or only adds weight to one.
    pub is_code: bool,
}

enum Outcome {
    Cue(Cues),
    Sign { index: usize, weight: u8 },
}

pub(super) fn lines(file: &'static str) -> impl Iterator<Item = &'static str> {
    file.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

impl Grammar {
    fn parse(file: &'static str) -> Self {
        let mut grammar = Self::default();
        for line in lines(file) {
            let (head, body) = line.split_once(": ").expect("a line has a head");
            let outcome = match *head.split_whitespace().collect::<Vec<_>>() {
                ["cues"] => {
                    body.split(' ').for_each(|name| _ = grammar.declare(name));
                    continue;
                }
                ["shape", name] => {
                    let shape = RegexBuilder::new(body).unicode(false).build().expect("a shape is valid");
                    let cue = grammar.declare(name);
                    grammar.shapes.push((cue, shape));
                    continue;
                }
                [kind @ ("code" | "support"), name] => {
                    grammar.signs.push(Sign { name, meaning: body, is_code: kind == "code" });
                    continue;
                }
                [word] => match word.parse() {
                    Ok(weight) => Outcome::Sign { index: grammar.signs.len() - 1, weight },
                    Err(_) => Outcome::Cue(grammar.declare(word)),
                },
                _ => panic!("unknown head: {head}"),
            };
            let rule = Rule::parse(body, |names| grammar.cues(names));
            grammar.rules.push((outcome, rule));
        }
        grammar
    }

    fn declare(&mut self, name: &'static str) -> Cues {
        let next = Cues::checked_shl(1, self.names.len() as u32).expect("the cues fit in their set");
        *self.names.entry(name).or_insert(next)
    }

    /// The set that `a|b` names.
    pub fn cues(&self, names: &str) -> Cues {
        let cue = |name| self.names.get(name).unwrap_or_else(|| panic!("undeclared cue: {name}"));
        names.split('|').fold(0, |all, name| all | cue(name))
    }

    pub fn shapes(&self, plain: &str) -> impl Iterator<Item = (Cues, Range<usize>)> {
        // Every shape has punctuation or a digit in it.
        let shapes =
            if plain.bytes().all(|byte| byte.is_ascii_alphabetic()) { &[] } else { &self.shapes[..] };
        shapes.iter().flat_map(|(cue, shape)| shape.find_iter(plain.as_bytes()).map(|at| (*cue, at.range())))
    }

    pub fn apply<'t>(&'static self, sentence: &mut Sentence<'t>, job: Cues) -> Vec<Evidence<'t>> {
        let mut evidence = Vec::new();
        for (outcome, rule) in &self.rules {
            let found = rule.find(sentence, job);
            match *outcome {
                Outcome::Cue(cues) => found.into_iter().for_each(|hit| sentence.add(Hit { cues, ..hit })),
                Outcome::Sign { index, weight } => evidence.extend(found.first().map(|&hit| Evidence {
                    sign: &self.signs[index],
                    weight,
                    text: sentence.around(hit),
                })),
            }
        }
        evidence
    }
}
