//! A bundle's arguments. Those that are the same for everyone are signed. From the first that the
//! person must or may choose, they go to the config's `args`, in the bundle's order.

use anyhow::{Result, bail};
use serde_json::Value;

use super::variables::{Expansion, TREE, expand};
use crate::base::terminal;

/// The arguments that follow the signed command.
#[derive(Default)]
pub struct Arguments(Vec<Argument>);

/// One word of the manifest, with the option before it if there is one.
struct Argument {
    option: Option<String>,
    written: String,
    expansion: Expansion,
}

/// Divides the manifest's command and arguments into the signed command and the rest.
pub fn split(words: &[String], settings: &Value) -> Result<(Vec<String>, Arguments)> {
    let mut command: Vec<_> = words.iter().map_while(|word| signable(&expand(word, settings))).collect();
    if command.is_empty() {
        bail!("the bundle's command {} is not one of its files or a runtime's name", words[0]);
    }
    // An option stays with its value.
    if command.len() > 1 && matches!(&words[command.len() - 1..], [last, next, ..] if is_value_of(last, next))
    {
        command.pop();
    }
    let (mut rest, mut arguments) = (words[command.len()..].iter().peekable(), Vec::new());
    while let Some(word) = rest.next() {
        let (option, word) = match rest.next_if(|next| is_value_of(word, next)) {
            Some(value) => (Some(word.clone()), value),
            None => (None, word),
        };
        arguments.push(Argument { option, written: word.clone(), expansion: expand(word, settings) });
    }
    Ok((command, Arguments(arguments)))
}

impl Arguments {
    /// The config's `args`. What the user gave takes the place of the bundle's values, by option
    /// or else in order, and whatever is left of it comes last.
    pub fn fill(&self, mut given: Vec<String>, notes: &mut Vec<String>) -> Vec<String> {
        let named: Vec<_> = self.0.iter().map(|argument| argument.take_named(&mut given)).collect();
        let (mut args, mut missing) = (Vec::new(), Vec::new());
        for (argument, named) in self.0.iter().zip(named) {
            if let Some(words) = named.or_else(|| argument.take_next(&mut given)) {
                args.extend(words);
            } else if let Some(values) = &argument.expansion.values {
                args.extend(argument.option.iter().chain(values).cloned());
                if argument.expansion.is_personal {
                    let values = terminal::command_line(values);
                    notes.push(format!(
                        "its arguments name {values}, which it reaches only with --read or --write"
                    ));
                }
            } else {
                let list = if argument.follows_switch() { &mut args } else { &mut missing };
                list.extend(argument.option.clone());
                missing.push(argument.written.clone());
            }
        }
        if !missing.is_empty() {
            let missing = missing.join(" ");
            notes.push(format!("the bundle expects these arguments, which you give after `--`: {missing}"));
        }
        args.extend(given);
        if !self.0.is_empty() && !args.is_empty() {
            notes.push(format!("`args` gets {}", terminal::command_line(&args)));
        }
        args
    }
}

impl Argument {
    /// Whether the option before it takes no value, and so must stay when this is left out. A
    /// manifest does not say, so this goes by the usual names, unless the setting is named after it.
    fn follows_switch(&self) -> bool {
        let Some(option) = &self.option else { return false };
        let setting = self.written.to_lowercase().replace(['_', '-'], "");
        let is_usual = option.starts_with("--no-")
            || ["-only", "-readonly", "-dry-run", "-stdio"].iter().any(|end| option.ends_with(end));
        is_usual && option != "--only" && !setting.contains(&option.replace('-', ""))
    }

    /// Takes this option and its values out of what the user gave.
    fn take_named(&self, given: &mut Vec<String>) -> Option<Vec<String>> {
        let name = option_name(self.option.as_ref().unwrap_or(&self.written))?;
        let at = given.iter().position(|word| option_name(word) == Some(name))?;
        let takes_value = (self.option.is_some() || self.written.contains('=')) && !given[at].contains('=');
        let values = if takes_value { self.count_values(&given[at + 1..]) } else { 0 };
        Some(given.drain(at..=at + values).collect())
    }

    /// Takes the next values that the user gave, if they can be meant for this argument.
    fn take_next(&self, given: &mut Vec<String>) -> Option<Vec<String>> {
        let Expansion { values, is_list, is_personal, is_setting } = &self.expansion;
        let is_choice = values.is_none() || *is_setting && (*is_list || *is_personal);
        let is_repeated = values.as_deref().is_some_and(|values| given.starts_with(values));
        let count = self.count_values(given);
        if count == 0 || !is_choice && !is_repeated {
            return None;
        }
        let prefix = option_name(&self.written).map(|name| format!("{name}=")).unwrap_or_default();
        let values = given.drain(..count).map(|value| format!("{prefix}{value}"));
        Some(self.option.iter().cloned().chain(values).collect())
    }

    /// How many of the first words are values for this argument.
    fn count_values(&self, words: &[String]) -> usize {
        let count = words.iter().take_while(|word| !word.starts_with('-')).count();
        if self.expansion.is_list { count } else { count.min(1) }
    }
}

/// The word as it is signed, unless it depends on the user or on where the tree is installed.
fn signable(expansion: &Expansion) -> Option<String> {
    let [word] = expansion.values.as_deref().filter(|_| !expansion.is_list && !expansion.is_personal)? else {
        return None;
    };
    // The launcher makes a relative path absolute only where it is a whole argument or an option's value.
    let (option, value) =
        word.split_at(word.find('=').filter(|_| word.starts_with('-')).map_or(0, |at| at + 1));
    let value = if value == TREE { "." } else { value.strip_prefix(&format!("{TREE}/")).unwrap_or(value) };
    let value = if value.is_empty() && word.contains(TREE) { "." } else { value };
    Some(format!("{option}{value}")).filter(|word| !word.contains(TREE))
}

/// `--name`, for both `--name` and `--name=value`.
fn option_name(word: &str) -> Option<&str> {
    word.starts_with('-').then(|| word.split_once('=').map_or(word, |(name, _)| name))
}

fn is_value_of(option: &str, next: &str) -> bool {
    option.starts_with('-') && !option.contains(['=', '$']) && !next.starts_with('-')
}
