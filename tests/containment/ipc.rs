//! A tool's own sockets, shared memory and terminals work in every mode, and are its alone.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use crate::support::{Lab, Launch, Mode, installs, quoted};

const IPC: &str = include_str!("../fixtures/ipc.py");

/// For each line of its input, connects to the socket that the line names and prints what came of it.
const CALLER: &str = r#"
import errno, os, socket, sys
for path in map(str.strip, sys.stdin):
    client = socket.socket(socket.AF_UNIX)
    print(errno.errorcode.get(client.connect_ex(os.path.expandvars(path)), "connected"), flush=True)
"#;

#[test]
fn unix_sockets_loopback_listeners_shared_memory_and_terminals_work() {
    for mode in Mode::all().chain(Mode::both().map(|mode| Mode { landlock_abi: Some(1), ..mode })) {
        let lab = Lab::outside_tmp();
        mode.tool(&lab, "honest").python(IPC).install();
        let outcome = mode.run(&lab, "exec honest -- unix pairs loopback memory terminal");
        outcome.succeeds().prints("all done").omits("may not");
    }
}

#[test]
fn sockets_work_where_the_launcher_may_not_take_descriptors_as_in_docker() {
    for mode in Mode::all().filter(|mode| !mode.namespaces) {
        let lab = Lab::new();
        lab.tool("honest").python(IPC).install();
        let mut command = mode.command(&lab, "exec honest -- unix pairs loopback");
        command.env("DENY_PIDFD_GETFD", "1").finish().succeeds().prints("all done");
    }
}

#[test]
fn a_thread_with_descriptors_of_its_own_listens_and_connects_since_linux_6_9() {
    const SCRIPT: &str = r#"
import ctypes, socket
from concurrent.futures import ThreadPoolExecutor
def talk():
    clone_files = 0x400
    assert ctypes.CDLL(None).unshare(clone_files) == 0
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.create_connection(listener.getsockname()).send(b"hello")
        print(listener.accept()[0].recv(5).decode())
ThreadPoolExecutor().submit(talk).result()
"#;
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.tool("honest").python(SCRIPT).install();
        let outcome = mode.run(&lab, "exec honest");
        match version >= vec![6, 9] {
            true => outcome.succeeds().prints("hello"),
            false => outcome.mentions("Bad file descriptor"),
        };
    }
}

#[test]
fn a_datagram_is_refused_aloud_even_if_the_pointer_to_its_address_has_a_low_half_of_zero() {
    const SCRIPT: &str = r#"
import ctypes, errno, mmap, socket, struct, sys
libc, four_gibibytes = ctypes.CDLL(None, use_errno=True), 1 << 32
libc.mmap.restype = ctypes.c_size_t
place = libc.mmap(ctypes.c_size_t(four_gibibytes), 4096, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
assert place == four_gibibytes
address = struct.pack("H", socket.AF_INET) + struct.pack("!H4B8x", int(sys.argv[1]), 127, 0, 0, 1)
ctypes.memmove(place, address, 16)
with socket.socket(type=socket.SOCK_DGRAM) as sender:
    assert libc.sendto(sender.fileno(), b"!", 1, 0, ctypes.c_size_t(place), 16) == -1
print(errno.errorcode[ctypes.get_errno()])
"#;
    for mode in Mode::both().filter(|mode| !mode.namespaces) {
        let (lab, host) = (Lab::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
        lab.tool("sender").python(SCRIPT).install();
        let port = host.local_addr().unwrap().port();
        mode.run(&lab, &format!("exec sender -- {port}")).succeeds().prints("ENETUNREACH");
    }
}

#[test]
fn an_abstract_socket_needs_namespaces_and_says_so() {
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.tool("honest").python(IPC).install();
        let outcome = mode.run(&lab, "exec honest -- abstract");
        match mode.namespaces {
            true => outcome.succeeds(),
            false => outcome.exits(1).mentions("@mcp-lab: without user namespaces"),
        };
    }
}

#[test]
fn a_sockets_grant_follows_its_path_and_covers_no_other_socket() {
    for mode in Mode::all() {
        let lab = Lab::new();
        let [granted, beside] = ["database", "other"].map(|name| lab.folder("run").join(name));
        symlink("run", lab.path("var-run")).unwrap();
        let named = lab.path("var-run/database");
        lab.tool("caller").python(CALLER).sandbox(&format!("sockets = [{}]", quoted(&named))).install();
        let listen = |path| (UnixListener::bind(path).unwrap(), lab.chmod(path, 0o777)).0;
        let mut tool = mode.command(&lab, "exec caller").start();
        let mut call = |path: &std::path::Path| {
            tool.send(format!("{}\n", path.display()));
            tool.line()
        };
        assert_eq!(call(&named), "ENOENT");
        for _restart in 0..2 {
            let daemon = listen(&granted);
            assert_eq!([call(&named), call(&granted)], ["connected"; 2]);
            daemon.accept().unwrap();
            std::fs::remove_file(&granted).unwrap();
        }
        let other = listen(&beside);
        symlink(&beside, lab.path("home/state/caller/link")).unwrap();
        assert_eq!([call(&beside), call("$HOME/link".as_ref())], ["EACCES"; 2]);
        other.set_nonblocking(true).unwrap();
        assert_eq!(other.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        tool.finish().succeeds().mentions(&format!("may not connect to {}", beside.display()));
    }
}

#[test]
fn a_sockets_grant_that_is_no_socket_or_that_the_tool_could_redirect_is_refused() {
    for (grant, why) in [("keys", "is not a socket"), ("work/agent", "lies in the `write` grant")] {
        let lab = Lab::new();
        let sockets = format!("sockets = [{}]", quoted(lab.path(grant)));
        lab.tool("caller").shell("echo ran").writes("work").sandbox(&sockets).install();
        lab.run("exec caller").mentions(why).prints_nothing();
    }
}

#[test]
fn swapping_the_path_during_a_connection_reaches_nothing_outside() {
    const SCRIPT: &str = r#"
import os, socket, sys, threading
os.chdir(os.environ["TMPDIR"])
own = socket.socket(socket.AF_UNIX)
own.bind("own")
own.listen(2000)
assert os.system(f"ln {sys.argv[1]} hard") != 0
def swap():
    while True:
        os.symlink(sys.argv[1], "next")
        os.rename("next", "target")
        os.link("own", "next")
        os.rename("next", "target")
threading.Thread(target=swap, daemon=True).start()
outcomes = set()
for attempt in range(100000):
    with socket.socket(socket.AF_UNIX) as client:
        client.setblocking(False)
        outcomes.add(client.connect_ex("target"))
    if attempt > 1000 and {0, 13} <= outcomes:
        break
print({0, 13} <= outcomes)
"#;
    for mode in Mode::both() {
        let lab = Lab::new();
        let path = lab.folder("notes").join("socket");
        let outside = UnixListener::bind(&path).unwrap();
        lab.tool("racer").python(SCRIPT).reads("notes").install();
        mode.run(&lab, &format!("exec racer -- {}", quoted(path))).succeeds().prints("True");
        outside.set_nonblocking(true).unwrap();
        assert_eq!(outside.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

#[test]
fn a_tools_listener_takes_no_connection_from_outside_and_no_port_from_the_host() {
    const SCRIPT: &str = r#"
import socket, sys
listener = socket.create_server(("", int(sys.argv[1])))
try:
    listener.setsockopt(socket.IPPROTO_TCP, 32, b"\2\0" + bytes(126) + b"\1" + bytes(87))
except OSError:
    pass
print("%s:%d" % listener.getsockname(), flush=True)
sys.stdin.readline()
socket.create_connection(("127.0.0.1", int(sys.argv[1]))).send(b"inside")
print(listener.accept()[0].recv(9).decode())
"#;
    for mode in Mode::all() {
        let lab = Lab::new();
        let host = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = host.local_addr().unwrap().port();
        lab.tool("server").python(SCRIPT).install();
        let mut tool = mode.command(&lab, &format!("exec server -- {port}")).start();
        let bound: SocketAddr = tool.line().parse().unwrap();
        if !mode.namespaces {
            assert!(bound.ip().is_loopback(), "{bound}");
            TcpStream::connect_timeout(&bound, Duration::from_millis(200)).unwrap_err();
        }
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap().write_all(b"outside").unwrap();
        tool.finish().succeeds().prints("inside");
        assert_eq!(std::io::read_to_string(host.accept().unwrap().0.take(9)).unwrap(), "outside");
        host.set_nonblocking(true).unwrap();
        assert_eq!(host.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

#[test]
fn the_hosts_terminals_and_shared_memory_stay_out_of_reach() {
    const HOST: &str = r#"
import os, subprocess, sys
from multiprocessing import shared_memory
block, terminal = shared_memory.SharedMemory(create=True, size=1), os.ttyname(os.openpty()[1])
subprocess.run(sys.argv[1:] + [terminal, "/dev/shm/" + block.name, f"/dev/shm/{block.name}-new"])
block.unlink()
print("on the host:", os.path.exists(f"/dev/shm/{block.name}-new"))
"#;
    const TOOL: &str = r#"
import os, sys
for path, flags in zip(sys.argv[1:], [0, 0, os.O_CREAT]):
    try:
        print(bool(os.open(path, os.O_RDWR | os.O_NOCTTY | flags)), end=" ")
    except OSError:
        print(False, end=" ")
"#;
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.tool("opener").python(TOOL).install();
        let tool = mode.command(&lab, "exec opener --");
        let mut host = lab.program(installs::python(), "-c");
        let outcome = host.arg(HOST).arg(tool.get_program()).args(tool.get_args()).finish();
        outcome.succeeds().prints("False False True on the host: False");
    }
}

#[test]
fn a_tool_learns_nothing_of_the_hosts_network_from_a_socket_pair_or_from_proc() {
    const SCRIPT: &str = r#"
import errno, socket, sys
one, other = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
print("found:", one.connect_ex("\0" + sys.argv[1]) not in [errno.ECONNREFUSED, errno.EACCES])
try:
    print("listed:", sys.argv[1] in open("/proc/self/net/unix").read())
except PermissionError:
    print("listed:", False)
"#;
    const HOST: &str = r#"
import os, socket, subprocess, sys
listener, name = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET), f"mcp-lab-{os.getpid()}"
listener.bind("\0" + name)
listener.listen()
subprocess.run(sys.argv[1:] + [name])
"#;
    for mode in Mode::all() {
        let lab = Lab::new();
        lab.tool("prober").python(SCRIPT).install();
        let tool = mode.command(&lab, "exec prober --");
        let mut host = lab.program(installs::python(), "-c");
        let outcome = host.arg(HOST).arg(tool.get_program()).args(tool.get_args()).finish();
        outcome.prints("found: False\nlisted: False");
    }
}

#[test]
fn shared_memory_counts_when_it_is_written_by_its_real_path() {
    const SCRIPT: &str = r#"
import os, time
with open(os.path.dirname(os.path.realpath(os.environ["TMPDIR"])) + "/shm/hoard", "wb") as file:
    for _ in range(80):
        file.write(bytes(1 << 20))
time.sleep(20)
"#;
    for mode in Mode::both().filter(|mode| !mode.namespaces) {
        let lab = Lab::new();
        lab.tool("hoarder").python(SCRIPT).sandbox("memory_mb = 64").install();
        mode.run(&lab, "exec hoarder").mentions("memory_mb");
    }
}

#[test]
fn what_no_grant_allows_is_named_with_its_fix() {
    const SCRIPT: &str = r#"
import ctypes, socket, sys
assert ctypes.CDLL(None).unshare(0x10000000) == -1
for kind in [socket.SOCK_DGRAM, socket.SOCK_STREAM]:
    try:
        socket.socket(socket.AF_UNIX, kind).bind(sys.argv[1])
    except PermissionError:
        pass
"#;
    for mode in Mode::both() {
        let lab = Lab::new();
        lab.tool("odd").python(SCRIPT).writes("work").install();
        let outcome =
            mode.run(&lab, &format!("exec --explain odd -- {}", quoted(lab.path("work/socket")))).succeeds();
        // An outer filter that denies namespaces, as Docker's does, answers before ours is asked.
        assert_eq!(outcome.stderr.contains("may not make namespaces"), mode.namespaces, "{outcome}");
        outcome.mentions("datagram socket").mentions("work/socket");
        assert!(!lab.path("work/socket").exists());
        mode.run(&lab, "exec odd -- socket").succeeds().omits("datagram socket");
    }
}

#[test]
fn the_persons_own_options_for_chromium_win() {
    let lab = Lab::new();
    let tool = lab.tool("options").shell("echo \"[$CHROME_EXTRA_FLAGS]\"");
    tool.set("env = { CHROME_EXTRA_FLAGS = '--lang=de' }").install();
    lab.run("exec options").succeeds().prints("[--lang=de]");
}

#[test]
fn chromium_opens_a_page_of_the_tools_own_with_no_option_and_its_background_requests_are_not_reported() {
    const SCRIPT: &str = r#"
import http.server, os, subprocess, sys, tempfile, threading
os.chdir(sys.path[0])
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
subprocess.run([
    "chromium", "--headless", "--no-first-run", "--disable-background-networking", "--disable-component-update",
    "--user-data-dir=" + tempfile.mkdtemp(),
    "--virtual-time-budget=5000", "--dump-dom", f"http://localhost:{server.server_port}/page.html",
])
"#;
    installs::require("chromium");
    for mode in Mode::both() {
        let lab = Lab::outside_tmp();
        let page = "<body><script>document.write(6 * 7, ' seeds')</script>";
        lab.tool("browser").python(SCRIPT).file("page.html", page).install();
        let outcome = mode.run(&lab, "exec browser").prints("42 seeds").omits("sandbox of its own");
        outcome.omits("reach update.googleapis").omits("reach clients2").omits("reach redirector");
    }
}
