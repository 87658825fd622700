use serde_json::json;

use super::*;

impl Surface {
    /// As [`serve`](Self::serve), for a caller that can only pass a definition on or withhold it.
    fn admit(&mut self, kind: Kind, name: &str, definition: &Value) -> Result<(), Drift> {
        match self.serve(kind, name, definition)? {
            Served::AsShown | Served::Reordered(_) => Ok(()),
            Served::Reworded(_) => Err(Drift::Changed),
        }
    }
}

#[test]
fn order_and_number_spelling_are_no_change_and_any_field_is() {
    let pin = (Kind::Tool.key("a"), json!({"name": "a", "max": 10, "execution": {}}));
    let mut surface = Surface::pinned([(&pin.0, &pin.1)]);
    let mut admit = |text: &str| surface.admit(Kind::Tool, "a", &serde_json::from_str(text).unwrap());
    assert_eq!(admit(r#"{"execution": {}, "max": 1e1, "name": "a"}"#), Ok(()));
    assert_eq!(admit(r#"{"name": "a", "max": 10}"#), Ok(()));
    assert_eq!(admit(r#"{"name": "a", "max": 11}"#), Err(Drift::Changed));
    assert_eq!(admit(r#"{"name": "a", "max": 10, "execution": {"x": 1}}"#), Err(Drift::Changed));
    assert_eq!(admit(r#"{"name": "a", "max": 1e999}"#), Err(Drift::Changed));
    assert_eq!(surface.admit(Kind::Prompt, "a", &pin.1), Err(Drift::New));
}

#[test]
fn the_first_listing_binds_kind_by_kind() {
    let mut surface = Surface::unpinned();
    assert_eq!(surface.admit(Kind::Tool, "a", &json!(1)), Ok(()));
    assert_eq!(surface.admit(Kind::Tool, "a", &json!(2)), Err(Drift::Changed));
    surface.close(Kind::Tool);
    assert_eq!(surface.admit(Kind::Tool, "b", &json!(1)), Err(Drift::New));
    assert_eq!(surface.admit(Kind::Prompt, "b", &json!(1)), Ok(()));
}

fn serve(pin: &Value, shown: &Value) -> Result<Served, Drift> {
    Surface::pinned([(&Kind::Tool.key("a"), pin)]).serve(Kind::Tool, "a", shown)
}

fn taking(schema: &str) -> Value {
    json!({"name": "a", "inputSchema": serde_json::from_str::<Value>(schema).unwrap()})
}

#[test]
fn the_order_of_a_set_is_no_change_and_the_order_of_a_list_is() {
    let (one, other) = (r#"["null", "string"]"#, r#"["string", "null"]"#);
    let both = |schema: &str| [one, other].map(|list| taking(&schema.replace('@', list)));
    for schema in [
        r#"{"required": @}"#,
        r#"{"properties": {"default": {"items": {"enum": @}}}}"#,
        r#"{"$defs": {"a": {"anyOf": [{"type": @}]}}}"#,
        r#"{"dependentRequired": {"a": @}}"#,
        r#"{"default": @, "uniqueItems": true}"#,
    ] {
        let [pin, shown] = both(schema);
        assert_eq!(serve(&pin, &shown), Ok(Served::Reordered(pin.clone())), "{schema}");
    }
    for schema in [r#"{"default": @}"#, r#"{"enum": [@]}"#, r#"{"const": {"required": @}}"#] {
        let [pin, shown] = both(schema);
        assert_eq!(serve(&pin, &shown), Err(Drift::Changed), "{schema}");
    }
    for (keyword, is_set) in [("anyOf", true), ("prefixItems", false), ("items", false)] {
        let [pin, shown] =
            ["[true, {}]", "[{}, true]"].map(|list| taking(&format!(r#"{{"{keyword}": {list}}}"#)));
        assert_eq!(serve(&pin, &shown).is_ok(), is_set, "{keyword}");
    }
}

#[test]
fn a_description_is_told_from_a_property_or_a_value_of_that_name() {
    let both = |schema: &str| ["1", "2"].map(|text| taking(&schema.replace('@', text)));
    for schema in [r#"{"title": "@"}"#, r#"{"properties": {"title": {"description": "@", "examples": [@]}}}"#]
    {
        let [pin, shown] = both(schema);
        assert_eq!(serve(&pin, &shown), Ok(Served::Reworded(pin.clone())), "{schema}");
    }
    for schema in [r#"{"properties": {"description": {"maxLength": @}}}"#, r#"{"default": {"title": "@"}}"#] {
        let [pin, shown] = both(schema);
        assert_eq!(serve(&pin, &shown), Err(Drift::Changed), "{schema}");
    }
}

#[test]
fn a_variant_is_a_pin_of_its_own_item_alone() {
    let (key, definition) = (variant_key("plain", &Kind::Template.key("file:///a")), json!({"name": "a"}));
    assert_eq!(item_key(&key), "template:file:///a");
    assert_eq!(item_key("tool:x/tool:a"), "tool:x/tool:a");
    let mut surface = Surface::pinned([(&key, &definition)]);
    assert_eq!(surface.admit(Kind::Template, "file:///a", &definition), Ok(()));
    assert_eq!(surface.admit(Kind::Tool, "a", &definition), Err(Drift::New));
}

#[test]
fn a_wrapped_output_schema_pins_what_it_wraps() {
    let list = |target: &str| json!({"type": "array", "items": {"$ref": target}});
    let wrapper = json!({"type": "object", "properties": {"result": list("#/properties/result")}, "required": ["result"]});
    let [pin, shown, other] =
        [wrapper, list("#"), list("#/items")].map(|schema| json!({"outputSchema": schema}));
    assert_eq!(serve(&pin, &shown), Ok(Served::AsShown));
    assert_eq!(serve(&pin, &other), Err(Drift::Changed));
    assert_eq!(serve(&pin, &json!({})), Err(Drift::Changed));
}
