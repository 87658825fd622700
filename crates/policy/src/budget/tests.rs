use serde_json::json;

use super::*;

fn bulk() -> String {
    "naïve text ".repeat(4000)
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn image() -> Value {
    json!({"type": "image", "mimeType": "image/png", "data": "Zm9v".repeat(50_000)})
}

const MARK: &str = "\n[mcp-verify:cut here]";

#[track_caller]
fn shortened(mut result: Value) -> Value {
    let whole = tokens(&result);
    assert_eq!(cut(&mut result, whole, "here"), Cut::Fits);
    assert_eq!(cut(&mut result, 1000, "here"), Cut::Shortened);
    assert!((900..=1006).contains(&tokens(&result)), "{}", tokens(&result));
    result
}

#[test]
fn text_carried_twice_counts_once() {
    let twice = json!({"content": [text(&bulk())], "structuredContent": {"content": bulk()}});
    assert!((12_000..12_050).contains(&tokens(&twice)));
}

#[test]
fn only_real_media_count_a_fixed_amount() {
    assert!(tokens(&json!({"content": [image()], "structuredContent": {"content": [image()]}})) < 300);
    assert!(tokens(&json!({"messages": [{"role": "user", "content": image()}]})) < 300);
    assert!(tokens(&json!({"contents": [{"mimeType": "audio/wav", "blob": image()["data"]}]})) < 300);
    for dodge in [
        json!({"content": [{"type": "image", "data": bulk()}]}),
        json!({"content": [{"type": "text", "text": "", "_meta": image()}]}),
        json!({"content": [], "structuredContent": image()}),
        json!({"content": [image()], "structuredContent": [image(), image()]}),
    ] {
        assert!(tokens(&dodge) > 10_000);
    }
}

#[test]
fn each_kind_of_result_keeps_its_start_and_ends_in_the_mark() {
    let embedded = json!({"type": "resource", "resource": {"uri": "a:b", "text": bulk()}});
    for (result, pointer) in [
        (json!({"content": [text(&bulk()), text("after")]}), "/content/0/text"),
        (json!({"contents": [{"uri": "a:b", "text": bulk()}]}), "/contents/0/text"),
        (json!({"messages": [{"role": "user", "content": embedded}]}), "/messages/0/content/resource/text"),
        (json!({"content": [text(&bulk())], "structuredContent": {"lines": 1}}), "/content/0/text"),
        (json!({"code": 1, "message": bulk(), "data": bulk()}), "/message"),
        (
            json!({"isError": true, "content": [text(&bulk())], "structuredContent": [bulk()]}),
            "/content/0/text",
        ),
    ] {
        let result = shortened(result);
        let kept = result.pointer(pointer).unwrap().as_str().unwrap().strip_suffix(MARK).unwrap();
        assert!(kept.len() > 3000 && bulk().starts_with(kept));
    }
}

#[test]
fn a_failure_keeps_its_cause_and_the_start_of_its_details() {
    let failure =
        shortened(json!({"isError": true, "content": [text("cause")], "structuredContent": [bulk()]}));
    assert_eq!(failure["content"][0], text("cause"));
    assert!(failure["content"][1]["text"].as_str().unwrap().starts_with("[\"naïve"));
    let error = shortened(json!({"code": 1, "message": "cause", "data": [bulk()]}));
    assert!(error["message"].as_str().unwrap().starts_with("cause\n[\"naïve"));
}

#[test]
fn an_image_survives_a_long_text_before_it() {
    assert_eq!(shortened(json!({"content": [text(&bulk()), image()]}))["content"][1], image());
}

#[test]
fn bulk_that_is_not_text_is_never_cut() {
    assert!(shortened(json!({"content": vec![text(""); 10_000]})).to_string().contains(CUT_MARK));
    let pdf =
        json!({"type": "resource", "resource": {"mimeType": "application/pdf", "blob": image()["data"]}});
    for mut result in [
        json!({"content": [{"type": "resource_link", "name": bulk()}, text("short")]}),
        json!({"content": [text("short"), pdf]}),
        json!({"content": [text(&bulk())], "structuredContent": {"rows": vec![1; 5000], "truncated": false}}),
        json!({"content": [], "_meta": {"a": bulk()}}),
        json!({"content": [], "contents": [{"text": bulk()}]}),
        json!({"content": bulk()}),
        json!({"structuredContent": {bulk(): 1}}),
        json!(bulk()),
    ] {
        assert_eq!(cut(&mut result, 1000, "here"), Cut::Impossible);
    }
}
