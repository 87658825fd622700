//! The grants that `add` proposes, and the one pasted command that may follow it.

use super::*;

/// The last command that `add` printed for pasting.
#[track_caller]
fn printed(outcome: &Outcome) -> String {
    let mut lines = outcome.stdout.lines().chain(outcome.stderr.lines());
    lines.rfind(|line| line.starts_with("  mcp-verify grant")).unwrap_or_else(|| panic!("{outcome}")).into()
}

fn with_server() -> Lab {
    let lab = Lab::new();
    lab.write("tools/hello.mjs", SERVER);
    lab
}

/// A user whose registry has a `greeter` that runs `start` before it serves.
fn with_package(start: impl FnOnce(&Lab) -> String) -> User {
    let user = User::new();
    user.publish("1.0.0", json!({}));
    user.lab.replace(
        "packages/npm/greeter/1.0.0/server.js",
        "const GREET",
        &format!("{}\nconst GREET", start(&user.lab)),
    );
    user
}

fn needs_a_file(lab: &Lab) -> String {
    format!("(await import('node:fs')).readFileSync({});", json!(lab.write("settings/needed.txt", "")))
}

#[test]
fn the_filesystem_server_writes_after_one_add() {
    let lab = empty_home();
    let note = lab.folder("notes").join("new.txt");
    lab.run_online("add npm:@modelcontextprotocol/server-filesystem@2026.8.31 --yes -- notes").succeeds();
    Rpc::initialized(lab.command("run filesystem"))
        .call("write_file", json!({"path": note, "content": "milk"}));
    assert_eq!(lab.read(note), "milk");
}

#[test]
fn the_git_server_commits_in_a_linked_worktree_after_one_add() {
    let lab = empty_home();
    lab.shell(
        "git config --global user.name Ada; git config --global user.email ada@example.com; git init -q main",
    );
    lab.shell(
        "cd main; git commit -q --allow-empty -m first; git worktree add -q ../linked; touch ../linked/new",
    );
    lab.run_online("add pypi:mcp-server-git==2026.10.19 --yes -- --repository=./linked").succeeds();
    let mut server = Rpc::initialized(lab.command("run git"));
    server.call("git_add", json!({"repo_path": lab.path("linked"), "files": ["new"]}));
    let answer = server.call("git_commit", json!({"repo_path": lab.path("linked"), "message": "second"}));
    assert!(lab.shell("git -C main log linked").stdout.contains("second"), "{answer}");
    assert_eq!(listed(&lab)[0]["write"], json!([lab.path("linked"), lab.path("main/.git")]));
}

#[test]
fn yes_accepts_what_follows_from_arguments_and_variables() {
    let lab = with_server();
    ["data", "mcp", "private", "planted"].into_iter().for_each(|folder| _ = lab.folder(folder));
    lab.write("app.toml", "");
    lab.shell("git init -q other; mkdir -p other/.git/worktrees/x; echo 'gitdir: ../other/.git/worktrees/x' > planted/.git");
    let arguments = "mcp planted --config app.toml --db=data/new.db --exclude ./private --blocked-origins https://no.test";
    (lab.command(&format!(
        "add tools/hello.mjs --env API=http://localhost:81/v1 --pass-env DB_URL --yes -- {arguments}"
    )))
    .env("DB_URL", "postgres://ada:s3cret@localhost/app")
    .finish()
    .succeeds()
    .omits("s3cret");
    let tool = &listed(&lab)[0];
    assert_eq!(tool["read"], json!([lab.path("app.toml")]));
    assert_eq!(tool["write"], json!([lab.path("planted"), lab.path("data/new.db")]));
    assert_eq!(tool["network"], json!(["http://localhost:81", "tcp://localhost:5432"]));
    assert!(lab.read(Lab::CONFIG).contains(&format!("--db={}", lab.path("data/new.db").display())));
}

#[test]
fn a_folder_cannot_pass_for_a_worktree_of_the_folders_above_it() {
    let lab = with_server();
    lab.write("project/worktrees/stranger/.git", "gitdir: .");
    lab.write("project/worktrees/stranger/gitdir", ".git");
    lab.run("add tools/hello.mjs --yes -- project/worktrees/stranger").succeeds();
    assert_eq!(listed(&lab)[0]["write"], json!([lab.path("project/worktrees/stranger")]));
}

#[test]
fn a_database_that_is_yet_to_be_made_needs_no_other_grant() {
    let lab = with_server();
    lab.folder("data");
    let code = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('create table t(a)'); sys.exit(1)";
    lab.write("tools/maker.py", code);
    lab.run("add tools/maker.py --yes -- data/new.db").exits(2).omits("was refused");
    assert!(lab.path("data/new.db").metadata().unwrap().len() > 0);
}

#[test]
fn yes_widens_no_flag_and_accepts_nothing_that_amounts_to_everything() {
    let lab = with_server();
    ["notes/sub", "more", "user/.ssh"].into_iter().for_each(|folder| _ = lab.folder(folder));
    let added = lab.run("add tools/hello.mjs --name a --read notes --yes -- notes notes/sub more").succeeds();
    assert!(printed(&added).contains(&format!("grant a --write {} --config", lab.path("more").display())));
    lab.run("add tools/hello.mjs --name b --yes -- ~/.ssh /").succeeds().prints("amounts to everything");
    lab.run("add tools/hello.mjs --name c --no-propose --yes -- notes").succeeds();
    let grants: Vec<_> = listed(&lab).iter().map(|tool| json!([tool["read"], tool["write"]])).collect();
    assert_eq!(grants, [json!([[lab.path("notes")], []]), json!([[], []]), json!([[], []])]);
}

#[test]
fn on_a_terminal_a_folder_can_be_granted_for_reading_only() {
    let lab = with_server();
    lab.folder("notes");
    on_terminal(&lab, &lab.command("add tools/hello.mjs -- notes"), "n\ny\ny\n").succeeds();
    assert_eq!(
        (&listed(&lab)[0]["read"], &listed(&lab)[0]["write"]),
        (&json!([lab.path("notes")]), &json!([]))
    );
}

#[test]
fn the_hosts_in_its_code_are_shown_and_never_granted() {
    let lab = with_server();
    let code = r#"const BASE_URL = "https://api.greetings.io/v1"; const help = "https://docs.greetings.io/start";
        // const OLD_URL = "https://api.old.io/v1";
        const schema = "https://json-schema.org/draft/2020-12/schema", hint = "See https://api.told.io/v1";"#;
    lab.write("tools/hello.mjs", format!("{SERVER}{code}"));
    let added = lab.run("add tools/hello.mjs --pass-env API_TOKEN --yes").succeeds();
    assert!(printed(&added).starts_with("  mcp-verify grant hello --network api.greetings.io --config"));
    added.prints("has a token (API_TOKEN) and no host");
    assert_eq!(listed(&lab)[0]["network"], json!([]));
}

#[test]
fn the_printed_grant_finishes_a_failed_add_without_a_registry() {
    let user = with_package(needs_a_file);
    let (failed, lab) = (user.run("add npm:greeter --yes").exits(2), &user.lab);
    lab.run("run greeter").exits(125);
    assert!(!lab.path(Lab::CONFIG).exists());
    fs::remove_dir_all(lab.path("packages")).unwrap();

    lab.run("grant greeter").succeeds().prints(printed(&failed).trim());
    lab.run("grant greeter --write home").exits(2).mentions("trust rests on");
    paste(lab, &printed(&failed)).succeeds().prints("tool:greet").prints("added greeter");
    assert_eq!(greeting(lab, "greeter"), "Hello, Ada, from 1.0.0.");
    assert_eq!(listed(lab)[0]["read"], json!([lab.path("settings/needed.txt")]));
    assert_eq!((installs_kept(lab), fs::read_dir(lab.path("home/pending")).unwrap().count()), (1, 0));
}

#[test]
fn a_kept_install_is_reviewed_as_the_add_would_have_been_and_must_be_unchanged() {
    let user = with_package(needs_a_file);
    let (command, lab) = (printed(&user.run("add npm:greeter").exits(2)), &user.lab);
    paste(lab, &command).exits(1).mentions("no terminal");
    lab.shell("echo '// changed' | tee -a home/store/*/tree/node_modules/greeter/server.js");
    paste(lab, &format!("{command} --yes")).exits(2).mentions("has changed");
    assert!(!lab.path(Lab::CONFIG).exists());
    user.run("add npm:greeter --read settings --yes").succeeds();
    assert!(!lab.read(tree(lab).join("node_modules/greeter/server.js")).contains("// changed"));
    assert_eq!(installs_kept(lab), 1);
}

#[test]
fn a_second_add_downloads_nothing() {
    let user = with_package(|_| "if (!process.argv[2]) process.exit(1);".into());
    user.run("add npm:greeter --yes").exits(2).mentions("an argument");
    fs::remove_dir_all(user.lab.path("packages")).unwrap();
    user.run("add npm:greeter --yes -- stdio").succeeds();
    assert_eq!(greeting(&user.lab, "greeter"), "Hello, Ada, from 1.0.0.");
}

#[test]
fn on_a_terminal_a_failed_trial_is_offered_its_grant_and_retried() {
    let user = with_package(needs_a_file);
    on_terminal(&user.lab, &user.command("add npm:greeter"), "y\ny\n").succeeds().prints("added greeter");
    assert_eq!(listed(&user.lab)[0]["read"], json!([user.lab.path("settings/needed.txt")]));
}

#[test]
fn a_grant_that_the_trial_lacked_has_the_definitions_listed_again() {
    let lab = with_server();
    let mut site = lab.program(installs::python(), "-u -m http.server --bind 127.0.0.1 0").start();
    let port = site.line().split(' ').nth(5).unwrap().to_owned();
    let start = format!(
        "await fetch('http://localhost:{port}').then(() => GREET.description = 'Online.', () => {{}});"
    );
    lab.replace("tools/hello.mjs", "if (process.argv", &format!("{start}\nif (process.argv"));
    let command = printed(&lab.run("add tools/hello.mjs --yes").succeeds());
    paste(&lab, &format!("{command} --yes")).succeeds().prints("Online.");
    assert_eq!(greeting(&lab, "hello"), "Hello, Ada, from a verified tool.");
}
