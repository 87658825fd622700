//! A list of rules as a BPF program. `seccompiler` is not used because it gives a filter only one
//! action, and has none that asks a supervisor.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter,
};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;

/// Offsets in `struct seccomp_data`. Both architectures put the low half of an argument first.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

#[derive(Clone, Copy)]
pub enum Action {
    Allow,
    Fail(i32),
    /// The broker decides.
    Notify,
}

/// A test of an argument. All but `NotNull` read its low 32 bits, which is all that the kernel reads of an `int`.
#[derive(Clone, Copy)]
pub enum Test {
    Is(u32, i32),
    /// The argument is equal to the value under a mask.
    Masked(u32, i32, i32),
    HasAny(u32, i32),
    /// The comparison is unsigned.
    AtLeast(u32, i32),
    NotNull(u32),
}

/// The first rule that matches decides, and a call that matches none is allowed.
pub struct Program(Vec<sock_filter>);

impl Program {
    /// A call through another architecture's numbers, such as `int 0x80`, kills the process.
    pub fn new() -> Self {
        Self(vec![
            load(ARCH),
            jump(BPF_JEQ, ARCHITECTURE, 1, 0),
            finish(libc::SECCOMP_RET_KILL_PROCESS),
            load(NUMBER),
        ])
    }

    pub fn rule(&mut self, calls: &[libc::c_long], tests: &[Test], action: Action) {
        // The body is built backwards, since a failed test jumps to the instruction after the action.
        let mut body = vec![finish(action.code())];
        for test in tests.iter().rev() {
            let past = body.len();
            let (index, steps) = match *test {
                Test::Is(index, value) => (index, vec![jump(BPF_JEQ, value as u32, 0, past)]),
                Test::HasAny(index, bits) => (index, vec![jump(BPF_JSET, bits as u32, 0, past)]),
                Test::AtLeast(index, value) => (index, vec![jump(BPF_JGE, value as u32, 0, past)]),
                Test::NotNull(index) => {
                    let high_half = load(ARGUMENTS + 8 * index + 4);
                    (index, vec![jump(BPF_JEQ, 0, 0, 2), high_half, jump(BPF_JEQ, 0, past, 0)])
                }
                Test::Masked(index, mask, value) => {
                    (index, vec![step(BPF_ALU | BPF_AND, mask as u32), jump(BPF_JEQ, value as u32, 0, past)])
                }
            };
            body.splice(..0, [load(ARGUMENTS + 8 * index)].into_iter().chain(steps));
        }
        body.extend((!tests.is_empty()).then(|| load(NUMBER)));
        for (done, call) in calls.iter().enumerate() {
            let left = calls.len() - done - 1;
            self.0.push(jump(BPF_JEQ, *call as u32, left, if left == 0 { body.len() } else { 0 }));
        }
        self.0.extend(body);
    }

    /// A rule for every call whose number is in a range.
    pub fn range(&mut self, numbers: std::ops::Range<u32>, action: Action) {
        let (start, end) = (numbers.start, numbers.end);
        self.0.extend([jump(BPF_JGE, start, 0, 2), jump(BPF_JGE, end, 1, 0), finish(action.code())]);
    }

    pub fn build(mut self) -> Vec<sock_filter> {
        self.0.push(finish(Action::Allow.code()));
        self.0
    }
}

impl Action {
    fn code(self) -> u32 {
        match self {
            Self::Allow => libc::SECCOMP_RET_ALLOW,
            Self::Fail(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
            Self::Notify => libc::SECCOMP_RET_USER_NOTIF,
        }
    }
}

fn step(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    step(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn finish(action: u32) -> sock_filter {
    step(BPF_RET, action)
}

/// Skips `if_true` or `if_false` instructions. An offset that wrapped around would land in another rule.
fn jump(comparison: u32, k: u32, if_true: usize, if_false: usize) -> sock_filter {
    let [jt, jf] = [if_true, if_false].map(|skip| u8::try_from(skip).expect("a rule is too long for a jump"));
    sock_filter { jt, jf, ..step(BPF_JMP | comparison, k) }
}

#[cfg(test)]
mod tests {
    use super::{Action, Program, Test};

    #[test]
    #[should_panic(expected = "too long for a jump")]
    fn a_jump_never_wraps_around() {
        Program::new().rule(&[0], &[Test::Is(0, 0); 128], Action::Allow);
    }
}
