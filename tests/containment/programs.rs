//! Helper programs and runtimes from outside the system's folders, and what they read about the machine.

use std::path::Path;
use std::process::Command;

use crate::support::{Lab, Launch, Mode, Outcome, installs, quoted};

#[test]
fn one_grant_runs_a_program_by_its_name_and_shows_nothing_around_it() {
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.write("user/.local/share/greet/token", "hunter2");
        lab.write("user/.local/libexec/greet/words", "hello\n");
        let words = quoted(lab.path("user/.local/libexec/greet/words"));
        for name in ["greet-1.2", "other"] {
            lab.write(format!("user/.local/bin/{name}"), format!("#!/bin/sh\ncat {words}"));
        }
        lab.shell("cd user/.local/bin; chmod +x *; ln -s greet-1.2 greet");
        let local = quoted(lab.path("user/.local"));
        let script =
            format!("greet; other; cat {local}/bin/other {local}/share/greet/token; ls {local}/bin; true");
        lab.tool("granted").shell(&script).reads("user/.local/bin/greet-1.2").install();
        lab.tool("plain").shell(&script).install();
        let run = |arguments| with_path(mode.command(&lab, arguments), &lab.path("user/.local/bin"));
        assert_eq!(run("exec granted").succeeds().omits("hunter2").stdout.lines().next(), Some("hello"));
        assert!(!run("exec granted").omits("#!").stdout.contains("other"));
        run("exec --explain plain").succeeds().prints_nothing().mentions(".local/bin/greet");
    }
}

#[test]
fn a_granted_script_gets_its_virtual_environments_packages_but_not_its_other_files() {
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.program(installs::python(), "-m venv --without-pip venv").finish().succeeds();
        let (python, secret) = (lab.path("venv/bin/python"), quoted(lab.write("venv/secret", "hunter2")));
        lab.write("user/bin/greet", format!("#!{}\nimport words", python.display()));
        lab.shell("chmod +x user/bin/greet; cd venv/lib/*/site-packages; echo 'print(\"hello\")' >words.py");
        lab.tool("caller").shell(&format!("greet; cat {secret}")).reads("user/bin/greet").install();
        mode.run(&lab, "exec --explain caller").exits(1).prints("hello").omits("hunter2").omits("read /tmp;");
    }
}

#[test]
fn a_granted_script_shares_nothing_through_a_link_among_its_interpreters_libraries() {
    for link in ["lib", "lib/node"] {
        let lab = Lab::new();
        let secret = quoted(lab.write("private/secret", "hunter2"));
        lab.write("stranger/script", format!("#!{}", lab.write("stranger/bin/node", "").display()));
        lab.shell(&format!(
            "cd stranger; chmod +x script bin/node; touch pyvenv.cfg; mkdir -p $(dirname {link}); ln -s {} {link}",
            quoted(lab.path("private"))
        ));
        lab.tool("reader").shell(&format!("cat {secret}")).reads("stranger/script").install();
        lab.run("exec reader").exits(1).omits("hunter2");
    }
}

#[test]
fn no_program_is_offered_from_where_a_tool_writes_or_from_the_working_directory() {
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.write("project/bin/greet", "#!/bin/sh\necho hello");
        lab.chmod("project/bin/greet", 0o755);
        lab.tool("folder").shell("greet").reads("project").install();
        lab.tool("file").shell("greet").reads("project/bin/greet").install();
        let run = |name: &str, start: &str| {
            let mut command = mode.command(&lab, &format!("exec {name}"));
            command.current_dir(lab.path(start));
            with_path(command, &lab.path("project/bin"))
        };
        run("folder", "user").succeeds().prints("hello");
        run("file", "user").succeeds().prints("hello");
        run("folder", "project").exits(127);
        lab.tool("writer").shell("true").writes("project").install();
        run("folder", "user").exits(127);
        run("file", "user").exits(127);
    }
}

#[test]
fn node_from_conda_runs_as_a_runtime_and_as_a_helper() {
    const CODE: &str = "console.log(require('crypto').createHash('md5').update('').digest('hex'))";
    let node = installs::conformance_suite().0;
    let listing = quoted(node.ancestors().nth(2).unwrap().join("conda-meta"));
    for mode in Mode::both() {
        let lab = Lab::new();
        let tool = lab.tool("runtime").file("main.js", CODE).command("node main.js");
        tool.set(&format!("runtime = {}", quoted(&node))).install();
        let tool =
            lab.tool("helper").file("main.js", CODE).shell(&format!("node -v; node main.js; ls {listing}/"));
        tool.reads(&node).install();
        mode.run(&lab, "exec runtime").succeeds().prints("d41d8cd9");
        mode.run(&lab, "exec helper").exits(2).prints("v22.").prints("d41d8cd9");
    }
}

#[test]
fn children_read_their_own_processes_and_the_machines_limits_but_no_other_process() {
    const SCRIPT: &str = r#"set -e
        sleep 60 & for file in self/status self/maps self/cgroup thread-self/stat $!/stat $!/task/$!/status \
            mounts cpuinfo meminfo sys/kernel/osrelease sys/vm/overcommit_memory; do cat /proc/$file >/dev/null; done
        ls /proc/self/fd /proc/self/task >/dev/null; cat /proc/self/comm
        for limit in /sys/fs/cgroup/cgroup.controllers /sys/fs/cgroup/memory/memory.limit_in_bytes; do
            if test -e $limit; then cat $limit >/dev/null; fi
        done
        for file in $1/cmdline $1/environ self/../$1/cmdline self/task/../../$1/cmdline self/task/$1/cmdline \
            self/root$2 $!/root$2; do cat /proc/$file 2>/dev/null || true; done"#;
    for mode in Mode::all_kernels() {
        let lab = Lab::new();
        let secret = quoted(lab.write("secret", "hunter2"));
        let mut outsider = lab.program("sleep", "60").spawn().unwrap();
        mode.tool(&lab, "curious").shell(SCRIPT).install();
        let outcome = mode.run(&lab, &format!("exec curious -- {} {secret}", outsider.id()));
        outsider.kill().and_then(|()| outsider.wait()).unwrap();
        assert_eq!(outcome.succeeds().stdout, "cat\n");
    }
}

#[test]
fn git_commits_in_a_linked_worktree_once_its_main_repository_is_granted() {
    const GIT: &str = "git -c user.name=T -c user.email=t@example.com";
    let script = format!("set -e; cd $1; echo hello >note; git add note; {GIT} commit -qm second");
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.shell(&format!(
            "git init -q main; cd main; {GIT} commit -q --allow-empty -m first; git worktree add -q ../linked"
        ));
        lab.tool("alone").shell(&script).writes("linked").install();
        lab.tool("both").shell(&script).writes("linked").writes("main").install();
        mode.run(&lab, &format!("exec alone -- {}", quoted(lab.path("linked")))).exits(128);
        mode.run(&lab, &format!("exec both -- {}", quoted(lab.path("linked")))).succeeds();
        lab.shell("git -C main log --format=%s linked").prints("second");
    }
}

fn with_path(mut command: Command, folder: &Path) -> Outcome {
    command.env("PATH", format!("{}:/usr/bin:/bin", folder.display())).finish()
}
