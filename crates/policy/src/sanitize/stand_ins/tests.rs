use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::network::Network;
use crate::sanitize::HEADER_PLACEHOLDER;
use crate::sanitize::tests::{KNOWN, hostile_text, key, known, seeded, tags, token};

/// What the model is shown when a call with these arguments returns the text.
fn show(stand_ins: &mut StandIns, arguments: Value, text: &str) -> String {
    let sanitizer = Sanitizer::default().known_secrets(known()).images_only_from(Network::default());
    let mut value = json!(text);
    stand_ins.clean(&sanitizer, &mut value, &Origin::of(&arguments).into()).unwrap();
    value.as_str().unwrap().to_owned()
}

/// What the server gets when the model sends the text with these arguments.
fn send(stand_ins: &StandIns, mut arguments: Value, text: &str) -> Result<String, Unrestorable> {
    arguments["content"] = text.into();
    let restored = stand_ins.restore_arguments(&arguments, |_| true)?.unwrap_or(arguments);
    Ok(restored["content"].as_str().unwrap().to_owned())
}

fn at(path: &str) -> Value {
    json!({"path": path})
}

#[test]
fn separators_and_colours_are_spelled_out_and_any_connection_restores_them() {
    let text = "1\u{1}alice \u{1b}[31mred \u{2067}שלום\u{2069}";
    let shown = show(&mut StandIns::default(), at("a"), text);
    assert_eq!(shown, "1[[U+0001]]alice [[U+001B]][31mred [[U+2067]]שלום[[U+2069]]");
    assert_eq!(send(&StandIns::default(), at("b"), &shown).unwrap(), text);
    assert_eq!(
        send(&StandIns::default(), at("b"), "a[[U+000A]]b[[U+003B]]").unwrap(),
        "a[[U+000A]]b[[U+003B]]"
    );
}

#[test]
fn text_that_could_carry_a_message_is_not_spelled_out() {
    for hidden in
        [tags("obey"), "\u{1b}]0;obey\u{7}".into(), "\u{200b}\u{200c}".repeat(8), "\u{e0141}".into()]
    {
        let mut stand_ins = StandIns::default();
        let shown = show(&mut stand_ins, at("a"), &hidden);
        assert!(
            shown.starts_with("[[mcp-verify:removed ") && !shown.contains("obey") && !shown.contains("U+")
        );
        assert_eq!(send(&stand_ins, at("b"), &shown).unwrap(), hidden);
        let elsewhere = send(&StandIns::default(), at("a"), &shown).unwrap_err();
        assert!(elsewhere.to_string().contains("hidden_text"), "{elsewhere}");
    }
}

#[test]
fn a_secret_returns_only_to_its_place_or_in_a_whole_copy_that_cannot_leave_the_machine() {
    let text = format!("a = {}\nb = {KNOWN}\n{}\n\u{1b}]0;{}\u{7}", token(), key(), token());
    for reach in [Reach::Offline, Reach::Network, Reach::Remote] {
        let mut stand_ins = StandIns::new(reach);
        let shown = show(&mut stand_ins, json!({"repo": "r", "path": "a", "head": 9}), &text);
        let (edited, same) = (format!("{shown}\nc = 1"), json!({"repo": "r", "path": "a", "message": "m"}));
        assert_eq!(send(&stand_ins, same, &edited).unwrap(), format!("{text}\nc = 1"));
        let title = shown.lines().last().unwrap();
        for (arguments, quoted) in [(json!({"repo": "r"}), &*edited), (at("a"), &edited), (at("b"), title)] {
            assert_eq!(send(&stand_ins, arguments, quoted), Err(Unrestorable::Elsewhere));
        }
        assert_eq!(send(&stand_ins, at("b"), &shown).ok(), (reach == Reach::Offline).then(|| text.clone()));
        assert_eq!(stand_ins.restore_field(&json!(shown)), Ok(Some(json!(text))));
    }
}

#[test]
fn a_call_that_named_several_places_or_none_is_held_to_that() {
    let mut stand_ins = StandIns::default();
    let shown = show(&mut stand_ins, json!({"paths": ["a", "b"]}), &token());
    assert_eq!(send(&stand_ins, at("b"), &shown).unwrap(), token());
    assert_eq!(send(&stand_ins, at("c"), &shown), Err(Unrestorable::Elsewhere));
    let shown = show(&mut stand_ins, json!({}), KNOWN);
    assert_eq!(send(&stand_ins, json!({}), &shown), Err(Unrestorable::Elsewhere));
}

#[test]
fn a_key_is_not_restored_at_another_level_of_json_escaping() {
    let file = format!("name = \"a\"\n{}\n", key());
    let nested = json!({"content": file}).to_string();
    let mut stand_ins = StandIns::default();
    let shown = show(&mut stand_ins, at("a"), &nested);
    assert_eq!(
        send(&stand_ins, at("a"), &shown.replace("name", "title")),
        Ok(nested.replace("name", "title"))
    );
    let unpacked: Value = serde_json::from_str(&shown).unwrap();
    assert_eq!(send(&stand_ins, at("a"), unpacked["content"].as_str().unwrap()), Err(Unrestorable::Requoted));

    let shown = show(&mut stand_ins, at("b"), &file);
    assert_eq!(send(&stand_ins, at("b"), &json!([shown]).to_string()), Err(Unrestorable::Requoted));
}

#[test]
fn a_mark_that_cannot_be_restored_is_refused_unless_the_server_wrote_it() {
    for (mark, why) in [
        ("[mcp-verify:redacted GitHub token]", Unrestorable::Unknown(Finding::Secret.setting())),
        (
            "[[mcp-verify:redacted known secret] 0123456789ab]",
            Unrestorable::Unknown(Finding::Secret.setting()),
        ),
        ("[(image removed by mcp-verify) 0123456789ab]", Unrestorable::Unknown(Finding::Image.setting())),
        ("start\n[mcp-verify:cut to 5 tokens]", Unrestorable::Cut),
        (HEADER_PLACEHOLDER, Unrestorable::Header),
        (crate::sanitize::report::EXPLANATION, Unrestorable::Notice),
    ] {
        let mut stand_ins = StandIns::default();
        let shown = show(&mut stand_ins, at("a"), mark);
        assert_eq!(send(&stand_ins, at("a"), mark), Err(why));
        assert_eq!(send(&stand_ins, at("a"), &shown).unwrap(), mark);
    }
    let mut remote = StandIns::new(Reach::Remote);
    let shown = show(&mut remote, at("a"), &format!("\0{HEADER_PLACEHOLDER}"));
    assert_eq!(send(&remote, at("a"), &shown), Err(Unrestorable::Header));
}

#[test]
fn memory_is_bounded_in_both_directions() {
    let mut stand_ins = StandIns::default();
    let long = format!("\u{1b}]{}\u{7}", "a".repeat(1 << 20));
    let shown = show(&mut stand_ins, at("a"), &long);
    assert_eq!(send(&stand_ins, at("a"), &shown.repeat(33)), Err(Unrestorable::TooLarge));
    stand_ins.size = MAX_KEPT + 1;
    show(&mut stand_ins, at("a"), "next");
    assert!(matches!(send(&stand_ins, at("a"), &shown), Err(Unrestorable::Unknown(_))));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_is_shown_clean_and_restored_whole(
        parts in prop::collection::vec((hostile_text(), r"\[?(\[\[U\+00(01|5B|41)\]\]|\[mcp-verify:cut|\[\[U\+)?"), 0..3),
    ) {
        let text: String = parts.into_iter().flat_map(<[String; 2]>::from).collect();
        let mut stand_ins = StandIns::default();
        let shown = show(&mut stand_ins, at("a"), &text);
        let sanitizer = Sanitizer::default().known_secrets(known()).images_only_from(Network::default());
        prop_assert_eq!(&sanitizer.text(&shown).0, &shown);
        prop_assert_eq!(send(&stand_ins, at("a"), &shown), Ok(text));
    }
}
