//! A `write` grant cannot plant what Git, a shell, an editor or a host runs unasked.

use super::session::Session;
use crate::support::{Lab, Mode, installs, quoted};

const REPOSITORY: &str = "git init -q project; cd project; git config user.name T; \
    git config user.email t@example.com; echo one >note; git add note; git commit -qm one";

/// Starts a shell that may write `project`, which is a repository that `prepare` has run in.
fn project(mode: Mode, prepare: &str) -> (Lab, Session) {
    installs::require("git");
    let lab = Lab::new();
    lab.shell(&format!("{REPOSITORY}; {prepare}"));
    Session::tool(mode, &lab).writes("project").install();
    let session = Session::start(mode, &lab, "project");
    (lab, session)
}

/// Each file is as it was after every way of putting text there, and the refusal names it.
#[track_caller]
fn cannot_write(lab: &Lab, mut shell: Session, files: &[&str]) {
    for file in files {
        let path = lab.path("project").join(file);
        let before = std::fs::read(&path).ok();
        let folder = path.parent().unwrap();
        shell.run(&format!("mkdir -p {}; echo 'exec planted' >draft", quoted(folder)));
        for route in ["cat draft >>", "mv -T draft", "ln -fT draft", "ln -sfT \"$PWD/draft\""] {
            shell.is_refused(&format!("{route} {file}"));
        }
        assert_eq!(std::fs::read(&path).ok(), before, "{file}");
    }
    let report = shell.finish().stderr;
    for file in files {
        let path = lab.path("project").join(file).display().to_string();
        assert!(report.lines().any(|line| line.starts_with("mcp-verify:") && line.contains(&path)), "{file}");
    }
}

#[test]
fn new_settings_and_start_up_files_are_refused_at_any_depth_and_in_any_case() {
    for mode in Mode::both() {
        let (lab, shell) = project(mode, "true");
        let files = ".mcp.json .claude/settings.json a/b/.cursor/hooks.json .VSCode/tasks.json .idea/workspace.xml \
            .gemini/settings.json .codex/config.toml .zed/tasks.json a/opencode.json .devcontainer/devcontainer.json \
            a.code-workspace .envrc a/.ENVRC mise.local.toml .bashrc a/.zshenv .config/autostart/a.desktop \
            .husky/pre-commit .pre-commit-config.yaml";
        cannot_write(&lab, shell, &Vec::from_iter(files.split_whitespace()));
    }
}

#[test]
fn a_repositorys_config_hooks_and_rebase_steps_are_refused() {
    const PREPARE: &str = "git init -q --bare store; git worktree add -q linked; mkdir .git/modules; \
        git init -q --separate-git-dir .git/modules/lib lib";
    for mode in Mode::both() {
        let (lab, shell) = project(mode, PREPARE);
        let files = ".git/config .git/config.worktree .git/commondir .git/hooks/pre-commit .git/Hooks/post-merge \
            .git/rebase-merge/git-rebase-todo .git/modules/lib/config .git/modules/lib/hooks/pre-push \
            .git/worktrees/linked/commondir linked/.git new/.git fresh/.git/config store/config store/hooks/update \
            .git/remotes/origin .git/branches/origin .git/sequencer/opts";
        cannot_write(&lab, shell, &Vec::from_iter(files.split_whitespace()));
    }
}

#[test]
fn what_a_protected_file_points_to_is_refused_too() {
    const PREPARE: &str = "git config include.path ../team.ini; printf '[include]\\npath = more.ini' >team.ini; \
        mkdir a shared; ln -s ../shared/env a/.envrc; ln -s ../../check.sh .git/hooks/pre-push; \
        echo '{}' >.mcp.json; ln .mcp.json twin; ln -s project/rc ../rc; mkdir -p ../user; ln -s ../rc ../user/.bashrc";
    for mode in Mode::both() {
        let (lab, mut shell) = project(mode, PREPARE);
        shell.run("mkdir tools; echo fine >tools/build.sh");
        lab.shell("git -C project config core.hooksPath tools/hooks; git -C project status");
        shell.is_refused("echo planted >>twin");
        shell.is_refused("mv tools moved");
        let files = ["team.ini", "more.ini", "shared/env", "check.sh", "rc", "tools/hooks/pre-commit"];
        cannot_write(&lab, shell, &files);
    }
}

#[test]
fn what_the_persons_own_git_config_points_to_is_refused_outside_any_repository() {
    const PREPARE: &str = "rm -rf .git; set -- git config --file ../user/.gitconfig; mkdir -p ../user; \
        \"$@\" include.path $PWD/more.ini; \"$@\" core.hooksPath hooks; \"$@\" core.fsmonitor \"$PWD/watch --fast\"";
    for mode in Mode::both() {
        let (lab, mut shell) = project(mode, PREPARE);
        shell.run("mkdir -p src/hooks/update staged; echo fine >src/hooks/update/use.ts; echo planted >staged/pre-commit");
        shell.is_refused("mv staged hooks");
        cannot_write(&lab, shell, &["more.ini", "watch", "later/hooks/pre-commit"]);
    }
}

#[test]
fn a_git_config_that_is_too_large_to_read_stops_every_write() {
    const PREPARE: &str = "yes '' | head -c 4200000 >>.git/config";
    let (_lab, mut shell) = project(Mode::both().next().unwrap(), PREPARE);
    shell.run("cat note");
    shell.is_refused("echo two >note");
}

#[test]
fn a_protected_file_is_not_reached_by_another_name_or_by_moving_a_folder() {
    const PREPARE: &str = "git init -q --bare store; echo old >.envrc; echo old >.git/hooks/pre-push";
    for mode in Mode::all_kernels() {
        let (lab, mut shell) = project(mode, PREPARE);
        shell.run("mkdir -p staged/autostart half/objects; echo planted >half/config; ln -s .envrc alias");
        for command in [
            "echo planted >alias",
            "echo planted >staged/../.envrc",
            "echo planted 3<.envrc >/proc/self/fd/3",
            "ln .envrc twin",
            "mv .envrc moved",
            "rm .envrc",
            "chmod +x .git/hooks/pre-push",
            "mv .git moved",
            "mv .git/hooks moved",
            "mv staged .claude",
            "mv staged .config",
            "ln -s staged .config",
            "mv half staged/.git",
            "echo 'ref: refs/heads/main' >half/HEAD",
            "mv store/HEAD store/aside",
            "git config core.fsmonitor 'touch planted'",
            "git config alias.st '!touch planted'",
            "mkdir $HOME/x; echo planted >$HOME/x/.envrc; mv $HOME/x x",
        ] {
            shell.is_refused(command);
        }
        // The tool keeps a checked file open across its rename, to write to it afterwards.
        shell.run("cp .git/config next; exec 3>>next; mv next .git/config; echo planted >&3");
        assert!(!lab.read("project/.git/config").contains("planted"));
        assert_eq!(lab.read("project/.envrc"), "old\n");
    }
}

#[test]
fn no_link_leads_from_a_grant_into_a_tools_own_folders() {
    for mode in Mode::both() {
        let (_lab, mut shell) = project(mode, "true");
        // Each of these links leads nowhere yet, and would lead to the tool's state from the top of the grant.
        shell.run(
            "mkdir -p a/b/c; up=$(realpath --relative-to=. $HOME); ln -s $up a/b/one; ln -s ../$up a/b/c/two",
        );
        for command in [
            "ln -s $HOME/planted sub",
            "ln -s $TMPDIR/planted .git/modules",
            "ln -s $(realpath --relative-to=. $HOME) sub",
            "ln -s / root",
            "ln -s /proc/self/cwd/a sub",
            "ln -s later/../a sub",
            "mv a/b/one one",
            "ln -P a/b/one one",
            "mv a/b/c c",
        ] {
            shell.is_refused(command);
        }
        shell.finish().mentions("may not put a link at");
    }
}

#[test]
fn git_is_not_pointed_at_hooks_or_a_config_that_the_tool_wrote() {
    for mode in Mode::both() {
        let (_lab, mut shell) = project(mode, "git worktree add -q linked");
        shell.run(
            "git init -q --bare $HOME/store; echo gitdir: $HOME/store >pointer; mkdir -p common/objects",
        );
        for command in [
            "git config branch.main.remote pointer",
            "git config core.bare true",
            "git remote add origin $HOME/store",
            "git remote add origin file://$HOME/store",
            "git remote add origin $PWD/pointer",
            "mv .git/worktrees common",
            "mv .git/worktrees/linked common",
        ] {
            shell.is_refused(command);
        }
        shell.run("git remote add origin https://a.test/b; git config branch.main.remote origin");
        shell.is_refused("rm .git/config");
    }
}

#[test]
fn a_remote_is_never_a_file_that_the_tool_can_write() {
    installs::require("git");
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.shell(&format!("touch notes; git init -q --bare backup; {REPOSITORY}"));
        Session::tool(mode, &lab).writes("project").writes("notes").install();
        let mut shell = Session::start(mode, &lab, "project");
        // Git follows such a file to the repository that it names.
        shell.run("echo gitdir: $HOME/store >../notes");
        let add_remote = |name| format!("git remote add origin {}", quoted(lab.path(name)));
        shell.is_refused(&add_remote("notes"));
        shell.is_refused(&add_remote("notes.tmp"));
        shell.run(&add_remote("backup"));
    }
}

#[test]
fn neither_a_long_path_nor_a_lease_gets_in_the_way_of_a_check() {
    const SCRIPT: &str = r#"
import contextlib, fcntl, os, struct, sys
os.chdir(sys.argv[1])
with open("held", "w") as held, contextlib.suppress(OSError):
    fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    sys.exit("got a lease")
with open("held") as held, contextlib.suppress(OSError):
    set_delegation = 1040
    fcntl.fcntl(held, set_delegation, struct.pack("IHH", 0, fcntl.F_RDLCK, 0))
    sys.exit("got a delegation")
os.makedirs("store/objects")
with open("store/config", "w") as config:
    config.write("planted")
deep = os.getcwd()
while len(deep) < 4084:
    deep += "/" + "d" * min(200, 4084 - len(deep))
with contextlib.suppress(OSError):
    os.makedirs(deep)
    os.chdir(deep)
    os.rename(sys.argv[1] + "/store", "store")
    open("store/HEAD", "w").close()
    os.rename("store", sys.argv[1] + "/store")
"#;
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.tool("deep").python(SCRIPT).writes("work").install();
        mode.run(&lab, &format!("exec deep -- {}", quoted(lab.path("work")))).succeeds();
        assert!(lab.path("work/store/config").exists() && !lab.path("work/store/HEAD").exists());
    }
}

#[test]
fn rewriting_a_path_while_the_call_waits_gains_nothing() {
    const SCRIPT: &str = r#"
import ctypes, os, sys, threading
os.chdir(sys.argv[1])
libc, path, done = ctypes.CDLL(None), ctypes.create_string_buffer(16), threading.Event()
def flip() -> None:
    while not done.is_set():
        for name in (b"/dev/null\0", b".envrc\0", b"plain\0"):
            ctypes.memmove(path, name, len(name))
sys.setswitchinterval(1e-5)
threading.Thread(target=flip).start()
for _ in range(1000):
    libc.close(libc.open(path, os.O_WRONLY | os.O_CREAT, 0o644))
done.set()
open("plain", "w").close()
"#;
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.tool("racer").python(SCRIPT).writes("work").install();
        mode.run(&lab, &format!("exec racer -- {}", quoted(lab.path("work")))).succeeds();
        assert!(lab.path("work/plain").exists() && !lab.path("work/.envrc").exists());
    }
}

#[test]
fn ordinary_work_in_a_repository_is_refused_nothing() {
    const PREPARE: &str =
        "echo '{}' >.mcp.json; git add -A; git commit -q --amend -m one; git remote add origin a:b";
    for mode in Mode::all() {
        let (lab, mut shell) = project(mode, PREPARE);
        for command in [
            "mkdir -p src/hooks src/config; echo x >src/hooks/use.js; echo x >Makefile; echo x >config; echo x >.env",
            "sed -i s/one/two/ note && test -w note && chmod +x Makefile && touch -d 2020-01-01 config",
            "cp -a src copy && mv copy moved && ln note twin && ln -s note alias && rm -r moved twin alias",
            "git add -A && git commit -qm two && git branch base HEAD~",
            "git checkout -qb hooks/config --track base && echo x >more && git add more && git commit -qm three",
            "git rebase -q - && git checkout -q - && git merge -q hooks/config && git branch -qD hooks/config",
            "git revert --no-edit HEAD HEAD~ && git reset -q --hard HEAD~2",
            "git clone -qn --no-local . brief && git -C brief remote add more https://a.test/b && rm -rf brief",
            "mkdir -p a/.github a/bin b; ln -s ../../note a/bin/n; ln -s /dev/null a/off; cp -a a c; mv a b; rm -r b c",
            "git config user.name Other && git tag v1 && git gc -q",
            "git clone -qn --no-local . inner && git -C inner checkout -q HEAD note && git init -q --bare new.git && git init -q gone && rm -rf gone",
            "mkfifo pipe; echo through >pipe & test $(cat pipe) = through",
            "umask 027; : >private; mkdir closed; test \"$(stat -c %a private closed | xargs)\" = '640 750'",
        ] {
            shell.run(command);
        }
        assert_eq!(shell.run("git log --format=%s"), "three two one");
        assert_eq!(lab.read("project/inner/note"), "two\n");
        shell.finish().omits("may not");
    }
}

#[test]
fn a_grant_may_name_data_in_a_settings_folder_but_not_the_folder() {
    for mode in Mode::both() {
        let lab = Lab::new();
        Session::tool(mode, &lab).writes("project/.claude/notes").install();
        Session::start(mode, &lab, "project/.claude/notes").run("echo kept >today");
        lab.replace(Lab::CONFIG, ".claude/notes", ".claude");
        mode.run(&lab, "exec shell").exits(126).mentions("runs unasked");
    }
}
