use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};

use super::*;

fn masked(name: &str, value: &str, text: &str) -> String {
    KnownSecrets::new([(name, value)]).replace(text, "#").into_owned()
}

#[test]
fn a_secret_part_is_found_without_the_rest_of_its_value() {
    let basic = format!("Basic {}", BASE64_STANDARD.encode("ann:tulip-field"));
    let account = BASE64_STANDARD.encode(r#"{"type": "service", "private_key": "tulip-field"}"#);
    let long = "a1B2c3D4".repeat(8);
    for (name, value, part) in [
        ("DATABASE_URL", "postgres://app:tulip-field@db/app", "tulip-field"),
        ("DATABASE_URL", "postgres://app:tulip%2Ffield%21@db/app", "tulip/field!"),
        ("DATABASE_URL", "postgres://app:tulip@field@db/app", "tulip@field"),
        ("DATABASE_URL", "postgres://app:tulip/field@db/app", "tulip/field"),
        ("DATABASE_URL", "postgres://app:pw1@db/app", "app:pw1"),
        ("REDIS", "redis://:tulip-field@cache:6379", "tulip-field"),
        ("MONGO", "mongodb://app:tulip-field@one:1,two:2/app?w=1", "tulip-field"),
        ("SOURCE", "app:tulip-field@tcp(db:3306)/app", "tulip-field"),
        ("JDBC", "jdbc:postgresql://db/app?user=app&password=tulip-field&ssl=true", "tulip-field"),
        ("SQL", "Server=db;User Id=sa;Password=tulip field;Encrypt=true", "tulip field"),
        ("SQL", "Driver={ODBC};PWD={tulip;field};UID=sa", "tulip;field"),
        ("PG", "host=db password=tulip-field dbname=app", "tulip-field"),
        ("PG", "host=db password='tulip field' dbname=app", "tulip field"),
        ("AUTH_HEADER", "Authorization: Bearer tulip-field", "tulip-field"),
        ("AUTH_HEADER", "Bearer tulip-field", "tulip-field"),
        ("AUTH", "Bearer tulip-field", "tulip-field"),
        ("Authorization", &basic, "tulip-field"),
        ("HEADERS", r#"{"Authorization": "Bearer tulip-field", "Version": "2022-06-28"}"#, "tulip-field"),
        ("COOKIES", "theme=dark; session=tulip-field", "tulip-field"),
        ("NEO4J_AUTH", "ann:tulip-field", "tulip-field"),
        ("DB_PASSWORD", "hunter2", "hunter2"),
        ("PGPASSWORD", "904417", "904417"),
        ("API_KEYS", "a1B2c3D4e5F6g7H8,z9Y8x7W6v5U4t3S2", "z9Y8x7W6v5U4t3S2"),
        ("VENDOR_KEY", "live_a1B2c3D4e5F6g7H8", "a1B2c3D4e5F6g7H8"),
        ("RPC_URL", "https://node.example/v2/a1B2c3D4e5F6g7H8", "a1B2c3D4e5F6g7H8"),
        ("HOOK", "https://hooks.example/?sig=tulip-field", "tulip-field"),
        ("WEBHOOK_URL", "https://hooks.example/tulip", "https://hooks.example/tulip"),
        ("SMTP_URL", "smtp://ann@mail.example:tulip-field@smtp.example:587", "tulip-field"),
        ("DATABASE_URL", "postgres://app@server:tulip-field@db/app", "tulip-field"),
        ("DB_CONNECTION", "scott/tulip-field@db:1521/app", "tulip-field"),
        ("JDBC_URL", "jdbc:oracle:thin:scott/tulip-field@//db:1521/app", "tulip-field"),
        ("CLIENT_OPTS", "--user ann --password tulip-field -v", "tulip-field"),
        ("API_URL", "https://fn.example/run?code=a1B2c3D4e5F6g7H8==&v=2", "a1B2c3D4e5F6g7H8"),
        ("API_URL", "https://fn.example/s/eyJhbGci.eyJzdWIi/mcp", "eyJhbGci.eyJzdWIi"),
        (
            "PING_URL",
            "https://ping.example/12345678-1234-4abc-8123-123456abcdef",
            "12345678-1234-4abc-8123-123456abcdef",
        ),
        ("SLACK_TOKEN_USER", "a1B2c3D4e5F6g7H8", "a1B2c3D4e5F6g7H8"),
        ("DB_PASSWORD_USER", "hunter2", "hunter2"),
        ("DB_LOGIN", "Tulip-field-2024!", "Tulip-field-2024!"),
        ("TEAM_LICENSE", "lic.a1B2c3D4e5F6g7H8", "lic.a1B2c3D4e5F6g7H8"),
        ("POSTHOG_PROJECT_KEY", "phc_a1B2c3D4e5F6g7H8", "phc_a1B2c3D4e5F6g7H8"),
        ("DB_CREDS", "ann:tulip-field", "tulip-field"),
        ("DBPASS", "tulip-field", "tulip-field"),
        ("SERVICE_ACCOUNT", &account, "tulip-field"),
        ("SERVICE_ACCOUNT", &account, &account),
        ("STORAGE_ACCOUNT", &long, &long),
        ("ANYTHING", "correct-horse-battery", "correct-horse-battery"),
        ("PEM_KEY", "first line of a value\r\nsecond line of a value", "second line of a value"),
    ] {
        assert_eq!(masked(name, value, &format!("no {part}, sorry")), "no #, sorry", "{value}");
    }
}

#[test]
fn the_rest_of_a_url_stays_readable() {
    let text = "postgres://app:tulip-field@db.example/other";
    assert_eq!(
        masked("URL", "postgres://app:tulip-field@db.example/app", text),
        "postgres://#@db.example/other"
    );
}

#[test]
fn a_secret_is_found_in_its_usual_encodings() {
    let secret = "p@ss \"wörd\"/<+>~???";
    for encoded in [
        r#"p@ss \"wörd\"/<+>~???"#.into(),
        r#"p@ss \"w\u00f6rd\"/<+>~???"#.into(),
        "p%40ss%20%22w%C3%B6rd%22%2F%3C%2B%3E~%3F%3F%3F".into(),
        "p%40ss+%22w%C3%B6rd%22%2F%3C%2B%3E%7E%3F%3F%3F".into(),
        "p@ss &quot;wörd&quot;/&lt;+&gt;~???".into(),
        base16ct::lower::encode_string(secret.as_bytes()),
        BASE64_STANDARD.encode(secret),
        BASE64_URL_SAFE_NO_PAD.encode(secret),
    ] {
        assert_eq!(masked("PASSWORD", secret, &encoded), "#", "{encoded}");
    }
    for user in ["a", "an", "ann"] {
        let login = BASE64_STANDARD.encode(format!("{user}:{secret};"));
        assert!(masked("PASSWORD", secret, &login).len() <= 12, "{login}");
    }
}

#[test]
fn settings_and_default_passwords_are_not_secrets() {
    for (name, value) in [
        ("MODEL", "claude-sonnet-4-20250514"),
        ("OPENAI_EMBEDDING_MODEL", "text-embedding-3-small"),
        ("TZ", "America/Argentina/Buenos_Aires"),
        ("GOOGLE_CLOUD_PROJECT", "example-project-123456"),
        ("AZURE_TENANT_ID", "123e4567-e89b-42d3-a456-426614174000"),
        ("JIRA_USERNAME", "someone@example.com"),
        ("UPSTREAM", "https://api.example.com:8443/v1/chat"),
        ("AUTH_URL", "https://login.example.com/oauth2/authorize"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/app"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("MAX_TOKENS", "100000"),
        ("AUTH_MODE", "client-credentials"),
        ("MODEL_LARGE", "claude-sonnet-4-20250514"),
        ("JIRA_PROJECT_KEY", "PLATFORM"),
        ("CONFLUENCE_SPACE_KEY", "ENGINEERING"),
        ("AUTH_STRATEGY", "service-principal"),
        ("ALLOWED_HOSTS", "api.example.com,cdn.example.com"),
        ("REGISTRY", "https://registry.example:8443/@scope/name"),
        ("ANYTHING", "fifteen-letters"),
    ] {
        assert_eq!(masked(name, value, value), value);
    }
}

#[test]
fn a_short_secret_is_not_found_inside_a_longer_word() {
    assert_eq!(
        masked("PASSWORD", "garden", "gardening, regarden, garden\\ngarden"),
        "gardening, regarden, #\\n#"
    );
}
