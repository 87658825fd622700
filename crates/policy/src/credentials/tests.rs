use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const REAL: &str = "ghp_R3alT0kenR3alT0kenR3alT0kenR3alT0ken";

fn scope(allow: Option<&[&str]>) -> Scope {
    let allow = allow.map(|rules| rules.iter().map(|rule| rule.parse().unwrap()).collect());
    Scope {
        variable: "TOKEN".into(),
        setting: String::new(),
        hosts: Vec::new(),
        header: String::new(),
        allow,
    }
}

fn credential(value: &str) -> Credential {
    Credential::new(scope(None), value).unwrap()
}

fn basic(login: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

#[test]
fn a_stand_in_has_the_shape_of_the_value_and_is_the_same_for_another_of_that_shape() {
    for (one, other, shape) in [
        (REAL, "ghp_an0therT0KENan0therT0KENan0therT0KEN", "^ghp_[0-9A-Za-z]{36}$"),
        ("sk-ant-Ab-cdefghijklmno_p1", "sk-ant-Z_yxwvutsrqpo-nmlk2", "^sk-ant-[0-9A-Za-z]{19}$"),
        ("Bearer 0123456789abcdef\n", "Bearer fedcba9876543210", "^Bearer [0-9a-f]{16}$"),
        ("hunter_two!", "re_x.y.zzzz", "^[0-9a-z]{11}$"),
        (
            "123e4567-e89b-12d3-a456-426614174000",
            "00000000-aaaa-bbbb-cccc-dddddddddddd",
            "^[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}$",
        ),
        ("0123-4567-8901-2345", "5432109876543210987", "^[0-9]{19}$"),
        ("BOT 0123456789ABCDEF", "BOT FEDCBA9876543210", "^BOT [0-9A-F]{16}$"),
        ("sk-or-v1-0123456789012345", "sk-or-v1-5432109876543210", "^sk-or-v1-[0-9]{16}$"),
        ("re_012345678901234", "zz0123456789012345", "^[0-9a-z]{18}$"),
    ] {
        let stand_in = credential(one).variable_value();
        assert!(regex::Regex::new(shape).unwrap().is_match(&stand_in), "{stand_in}");
        assert_eq!(stand_in, credential(other).variable_value());
    }
}

#[test]
fn the_stand_in_of_a_web_token_can_be_decoded() {
    for length in 60..68 {
        let real = format!("eyJhbGciOiJub25lIn0.eyJzdWIiOiJhZGEifQ.{}", "s".repeat(length));
        let stand_in = credential(&real).variable_value();
        let parts: Vec<_> = stand_in.split('.').collect();
        let claims: serde_json::Value =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(parts[1]).unwrap()).unwrap();
        assert!(claims["exp"].is_number() && claims["sub"].is_null());
        assert!(stand_in.len() == real.len() && parts[2].len() % 4 != 1);
    }
}

#[test]
fn only_a_web_token_with_room_for_a_signature_gets_claims() {
    for (start, length, has_claims) in
        [("eyJa.b.", 64, true), ("eyJa.b.", 63, false), ("eyJa.", 80, false), ("abc.d.", 80, false)]
    {
        let stand_in = credential(&format!("{start:s<length$}")).variable_value();
        assert_eq!((stand_in.contains('.'), stand_in.len()), (has_claims, length), "{start}");
    }
}

#[test]
fn a_stand_in_that_a_tool_has_saved_stays_valid_and_belongs_to_one_variable() {
    assert_eq!(&credential(REAL).variable_value()[4..], "DXYAQWeUBi27gOqi2yo2Tg3T0fTjrzkXG6zt");
    let other = Credential::new(Scope { variable: "OTHER".into(), ..scope(None) }, REAL).unwrap();
    assert!(other.stands_in(format!("a{}b", other.variable_value()).as_bytes()));
    assert!(
        !other.stands_in(credential(REAL).variable_value().as_bytes()) && !other.stands_in(REAL.as_bytes())
    );
}

#[test]
fn a_value_is_revealed_in_its_usual_encodings_and_not_by_its_stand_in() {
    let credential = credential(&format!("Bearer {REAL}"));
    let [hex, _] = encodings::hexadecimal(REAL);
    for text in [REAL.into(), format!("--token={REAL}"), basic(&format!("ada:{REAL}")), hex] {
        assert!(credential.is_revealed_by(text.as_bytes()), "{text}");
    }
    assert!(!credential.is_revealed_by(credential.variable_value().as_bytes()));
}

#[test]
fn what_is_not_one_token_is_refused_and_debug_shows_no_value() {
    for (length, is_accepted) in [(7, false), (8, true), (16_384, true), (16_385, false)] {
        assert_eq!(Credential::accepts(&format!("token {}", "x".repeat(length))), is_accepted, "{length}");
    }
    assert!(Credential::accepts("{braces} and spaces~") && !Credential::accepts(r#"{ "key": "value" }"#));
    for value in
        ["", "short", "two\nlines of it", "postgres://a:b@c/d", r#"{"Authorization": "x"}"#, "pässword1"]
    {
        assert!(!Credential::accepts(value), "{value}");
    }
    let shown = format!("{:?}", credential(REAL));
    assert!(shown.contains("TOKEN") && !shown.contains("ghp_"));
}

#[test]
fn a_host_is_named_exactly_and_reached_over_tls() {
    assert_eq!("HTTPS://API.example.com:443/".parse::<Origin>().unwrap().to_string(), "api.example.com");
    for host in ["*", "*.example.com", "http://localhost:3000", "tcp://example.com:443", "example.com/v1"] {
        assert!(host.parse::<Origin>().is_err(), "{host}");
    }
    assert!("http://localhost".parse::<Origin>().unwrap_err().contains("only over HTTPS"));
    for (origin, host, port, is_it) in [
        ("a.example", "a.example", 443, true),
        ("a.example", "a.example", 8443, false),
        ("a.example:8443", "a.example", 8443, true),
        ("a.example", "x.a.example", 443, false),
        ("a.example", "localhost", 443, false),
        ("localhost", "a.example", 443, false),
        ("localhost", "[::1]", 443, true),
        ("127.0.0.1:8443", "localhost", 8443, true),
    ] {
        let parsed: Origin = origin.parse().unwrap();
        assert_eq!(parsed.is(&host.parse().unwrap(), port), is_it, "{origin} {host}:{port}");
        assert_eq!(parsed.grant(), origin.parse().unwrap());
    }
}

#[test]
fn the_value_goes_only_where_the_stand_in_is_the_whole_token() {
    let credential = credential(REAL);
    let stand_in = credential.variable_value();
    let inject =
        |header: String| credential.inject(header.as_bytes()).map(|it| String::from_utf8(it).unwrap());
    for form in
        ["@", "Bearer @", "token @", "Token token=\"@\"", "key=@", "ada:@", &format!("{} @", "x".repeat(63))]
    {
        assert_eq!(inject(form.replace('@', &stand_in)), Some(form.replace('@', REAL)));
    }
    for form in ["ada:@", "@:", "@:x-oauth-basic", &format!("{}:@", "x".repeat(95))] {
        assert_eq!(inject(basic(&form.replace('@', &stand_in))), Some(basic(&form.replace('@', REAL))));
    }
    for form in ["Bearer x@", "Bearer @x", "Bearer other", "Basic", &format!("{} @", "x".repeat(64))] {
        assert_eq!(inject(form.replace('@', &stand_in)), None, "{form}");
    }
    let padding = "x".repeat(96);
    for login in
        [format!("ada:x{stand_in}"), format!("{padding}:{stand_in}"), format!("{stand_in}:{padding}")]
    {
        assert_eq!(inject(basic(&login)), None, "{login}");
    }
    let under = |scheme, secret: &str| basic(&format!("ada:{secret}")).replace("Basic", scheme);
    assert_eq!(inject(under("bASIC ", &stand_in)), Some(under("bASIC", REAL)));
    assert_eq!(inject(under("Other", &stand_in)), None);
}

#[test]
fn an_echo_of_basic_authentication_is_what_the_tool_sent() {
    // Each length ends at another place in a group of base64.
    for real in ["S3cretK3", "S3cretK3y", "S3cretK3ys", REAL] {
        let credential = credential(real);
        let scrubber = Scrubber::new(std::slice::from_ref(&credential));
        for form in ["a:@", "ab:@", "abc:@", "@:", "@:x"] {
            let sent = basic(&form.replace('@', &credential.variable_value()));
            let mut echo = credential.inject(sent.as_bytes()).unwrap();
            scrubber.scrub(&mut echo);
            assert_eq!(String::from_utf8(echo).unwrap(), sent, "{real} {form}");
        }
    }
}

#[test]
fn the_password_inside_a_basic_value_is_a_secret_unless_it_could_be_ordinary_text() {
    for (password, is_found) in [("pa55word", true), ("pa55wor", false), ("not found", false)] {
        let scrubber = Scrubber::new(&[credential(&basic(&format!("ada:{password}")))]);
        assert_eq!(scrubber.finds(format!("wrong: {password}").as_bytes()), is_found, "{password}");
    }
}

#[test]
fn every_credential_comes_back_as_its_stand_in_in_the_same_encoding() {
    let credentials = [credential(REAL), credential("An0therT0ken")];
    let scrubber = Scrubber::new(&credentials);
    let echo = |value: &str| {
        let [lower, upper] = encodings::hexadecimal(value);
        let encoded = BASE64_STANDARD.encode(value);
        format!("<{value} {} {} {lower} {upper} {encoded}>", value.to_lowercase(), value.to_uppercase())
    };
    for credential in &credentials {
        let mut text = echo(&credential.real).into_bytes();
        scrubber.scrub(&mut text);
        assert!(!scrubber.finds(&text));
        assert_eq!(String::from_utf8(text).unwrap(), echo(&credential.variable_value()));
    }
}

#[test]
fn a_value_is_found_whichever_of_its_marks_an_encoder_escapes() {
    let scrubber = Scrubber::new(&[credential("R3al+T0ken/R3alT0ken=")]);
    // These are the forms of Gson, of .NET in JSON and in URLs, of Go's templates and of Mustache.
    for echo in [
        r"R3al+T0ken/R3alT0ken\u003d",
        r"R3al\u002BT0ken/R3alT0ken=",
        "R3al%2bT0ken%2fR3alT0ken%3d",
        "R3al&#43;T0ken/R3alT0ken=",
        "R3al+T0ken&#x2F;R3alT0ken&#x3D;",
    ] {
        assert!(scrubber.finds(echo.as_bytes()), "{echo}");
        assert_eq!(scrubber.scrub_stream(&mut echo.as_bytes()[..echo.len() - 1].to_vec()), 0, "{echo}");
    }
}

#[test]
fn what_is_kept_back_does_not_depend_on_the_secret_and_is_never_an_event() {
    let scrubber = Scrubber::new(&[credential(REAL)]);
    let sent = |text: &str| scrubber.scrub_stream(&mut text.as_bytes().to_vec());
    assert_eq!([sent("is ghp_R3a"), sent("is ghp_R3b"), sent("data: ghp_R3a\n\n")], [3, 3, 15]);
    assert_eq!(sent(&format!("is {REAL}")), 3, "a right guess is delayed like a wrong one");
    // The longest form is the hexadecimal one, and no more of a word is kept than could begin it.
    assert_eq!(sent(&"x".repeat(200)), 200 - (2 * REAL.len() - 1));
    assert_eq!(sent(&format!("{REAL}{}", "x".repeat(50))), REAL.len());
}

#[test]
fn a_value_with_unusual_marks_is_kept_back_up_to_a_line_break() {
    let scrubber = Scrubber::new(&[credential("pass phrase!")]);
    let sent = |text: &str| scrubber.scrub_stream(&mut text.as_bytes().to_vec());
    assert_eq!(["a\npass ph", "pass ph\n"].map(sent), [2, 8]);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 16, failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_stream_is_scrubbed_alike_wherever_it_is_cut(real in "[a-z][!-.0-z]{11,40}", size in 1..200_usize) {
        let scrubber = Scrubber::new(&[credential(&real)]);
        let [hex, _] = crate::secrets::encodings::hexadecimal(&real);
        let forms = [real.clone(), crate::json_escaped(&real), basic(&format!("me:{real}")), hex];
        let text = format!("{}{}", forms.join("\n"), forms.concat());
        let (mut streamed, mut kept) = (Vec::new(), Vec::new());
        for piece in text.as_bytes().chunks(size) {
            kept.extend(piece);
            let settled = scrubber.scrub_stream(&mut kept);
            streamed.extend(kept.drain(..settled));
        }
        scrubber.scrub(&mut kept);
        streamed.extend(kept);
        let mut whole = text.into_bytes();
        scrubber.scrub(&mut whole);
        prop_assert_eq!(&streamed, &whole);
        let streamed = String::from_utf8(streamed).unwrap();
        prop_assert!(!forms.iter().any(|form| streamed.contains(form)));
    }
}

/// Reads `METHOD TARGET`, which one header's name and value may follow.
fn request(line: &str) -> Request<'_> {
    let words: Vec<_> = line.split(' ').collect();
    let (path, query) = words[1].split_once('?').unwrap_or((words[1], ""));
    Request::new(words[0], path, query, words.get(2).map(|name| (*name, words[3].as_bytes())).into_iter())
}

#[test]
fn a_rule_is_a_method_or_a_star_and_perhaps_a_path() {
    for (rule, allowed, refused) in [
        ("GET", "HEAD /a/../b x-original-url /c", "POST /a"),
        ("GET", "GET /a x-http-method head", "GET /a x-method-override put"),
        ("GET", "GET /a?_method=head", "POST /a?_method=GET"),
        ("POST", "POST /a accept DELETE", "HEAD /a"),
        ("HEAD", "HEAD /a", "GET /a"),
        ("* /a", "DELETE /a/ accept text", "DELETE /b"),
        ("GET /", "GET /", "GET /a"),
        ("GET /**", "GET /", "GET *"),
        ("GET /a/*", "GET /a/b", "GET /a"),
        ("GET /a/*/**", "GET /a/b", "GET /a"),
        ("GET /a%2Fb", "GET /a%2Fb", "GET /a/b"),
    ] {
        let scope = scope(Some(&[rule]));
        assert!(scope.allows(&request(allowed)), "{rule}: {allowed}");
        assert!(!scope.allows(&request(refused)), "{rule}: {refused}");
    }
    assert!(scope(None).allows(&request("DELETE /..")) && !scope(Some(&[])).allows(&request("GET /")));
}

#[test]
fn a_method_that_echoes_or_tunnels_is_never_sent_even_as_an_override() {
    for line in ["TRACE /", "track /", "CONNECT /", "GET /?_method=+trace", "GET / x-http-method TRACE"] {
        assert!(request(line).is_never_sent(), "{line}");
    }
    assert!(!request("GET /?method=TRACE").is_never_sent());
}

#[test]
fn rules_hold_however_a_server_reads_the_request() {
    let scope = scope(Some(&["GET /repos/acme/**", "post /search/*/run", "GET /projects/a%2Fb"]));
    let allows = |line| scope.allows(&request(line));
    for line in [
        "GET /repos/acme",
        "HEAD /repos/acme/shop/?page=2",
        "GET /repos/%61cme/shop/contents/src%2Fmain.rs",
        "GET /projects/a%2fb",
        "GET /repos/acme/caf%C3%A9%3F?method=DELETE&method[]=card&filter[method]=POST",
        "POST /search/code/run",
    ] {
        assert!(allows(line), "{line}");
    }
    for line in [
        "DELETE /repos/acme/shop",
        "get /repos/acme",
        "GET /repos/acme-corp",
        "GET /repos/acme/../other",
        "GET /repos/acme/%2e%2E/other",
        "GET /repos/acme/%252e%252e/other",
        "GET /repos/acme/%2525252e%2525252e/other",
        "GET /repos/acme/..;/other",
        "GET /repos/acme/x%2F..%2F..%2Fother",
        "GET /repos/acme/x\\..\\..\\other",
        "GET /repos/acme/x%3F%2F..%2F..%2Fother",
        "GET /repos/acme/x%23%2F..%2F..%2Fother",
        "GET /repos/acme/%c0%ae%c0%ae/other",
        "GET /repos/acme?+_method=DELETE",
        "GET /repos/acme?_method%00x=DELETE",
        "GET /repos/acme?_HttpMethod=DELETE",
        "GET /repos/acme?$httpMethod=DELETE",
        "GET /repos/acme x.http.method.override DELETE",
        "GET /repos/acme//x",
        "GET /repos/acme/x%00",
        "POST /search/a%2Fb/run",
        "POST /search/a%3F/run",
        "POST /search/code/run/more",
        "GET /repos/acme?_method=DELETE",
        "GET /repos/acme?a=1;%5Fmethod=delete",
        "GET /repos/acme x-http-method-override DELETE",
        "GET /repos/acme x_http_method DELETE",
        "GET /repos/acme x-original-url /other",
    ] {
        assert!(!allows(line), "{line}");
    }
    for rule in [
        "",
        "/repos",
        "GET repos",
        "GET /a/**/b",
        "GET /a*",
        "GET /a?b",
        "GET /a b",
        "GET /a/../b",
        "GET,POST",
    ] {
        assert!(rule.parse::<Rule>().is_err(), "{rule}");
    }
}

#[test]
fn a_stream_keeps_back_no_part_of_a_value_that_it_has_replaced() {
    let scrubber = Scrubber::new(&[credential(REAL)]);
    let second = REAL.len() + 1..2 * REAL.len() + 1;
    for length in 0..400 {
        let mut bytes = format!("{REAL} {REAL}{}", "a".repeat(length)).into_bytes();
        let settled = scrubber.scrub_stream(&mut bytes);
        assert!(settled == second.start || settled >= second.end, "{length}");
    }
}
