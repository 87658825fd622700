//! Gives a call's arguments the types that their schemas ask for.

use super::Guard;
use crate::protocol::Call;

impl Guard {
    /// Converts the arguments that a model wrote as text, such as `"5"` for a number.
    ///
    /// It comes before every rule, so that contracts, path rules, the person and the server all get
    /// the same value.
    pub fn type_arguments(&self, call: &mut Call) {
        let tool = call.text("name").to_owned();
        let is_call = call.method == "tools/call";
        let Some(arguments) = call.params.get_mut("arguments").filter(|given| is_call && given.is_object())
        else {
            return;
        };
        let Ok(declared) = self.schemas(&tool) else { return };
        let demanded = self.rules.contracts.get(&tool).and_then(|contract| contract.input.as_ref());
        declared.input.iter().chain(demanded).for_each(|schema| schema.convert_types(arguments));
    }
}
