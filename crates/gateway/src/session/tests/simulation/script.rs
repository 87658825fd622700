//! Generates the cases. Any list of actions can be played, since one that is not possible just then does
//! nothing. That lets a failing case shrink.

use mcp_verify_policy::routes::Unlisted;
use proptest::prelude::*;
use proptest::sample::select;

use crate::protocol::mcp;

#[derive(Clone, Debug)]
pub struct Setup {
    /// Whether it is `serve`. `run` has only the first server.
    pub is_merged: bool,
    pub revision: &'static str,
    pub can_ask: bool,
    pub unlisted: Unlisted,
    pub turn_limit: Option<u64>,
    pub has_quota: bool,
    pub has_timeout: bool,
    /// Whether unclean output is withheld whole.
    pub blocks: bool,
    /// Each server's dialect, and whether it has a recording.
    pub servers: Vec<(Dialect, bool)>,
}

impl Setup {
    pub fn is_modern(&self) -> bool {
        self.revision == mcp::MODERN
    }
}

/// What a server does with a modern request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Answers,
    Refuses,
    Ignores,
    Exits,
}

/// What the host asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A call that only the routes and limits can stop.
    Look,
    /// A call that an `ask` route names.
    Send,
    Read,
    GrantedPath,
    /// A path whose grant comes and goes.
    ExtraPath,
    OutsidePath,
    LinkedPath,
    BreaksSchema,
    BreaksContract,
    HiddenTool,
    UnpinnedTool,
    UnknownTool,
    Initialize,
    Discover,
    List,
    Ping,
    Listen,
}

impl Kind {
    pub fn is_call(self) -> bool {
        !matches!(self, Self::Initialize | Self::Discover | Self::List | Self::Ping | Self::Listen)
    }
}

/// Chooses among whatever there is at the time, counting back from the latest.
#[derive(Clone, Copy, Debug)]
pub struct Pick(pub usize);

impl Pick {
    pub fn among<T>(self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let choices = Vec::from_iter(choices);
        let at = self.0.checked_rem(choices.len())?;
        choices.into_iter().nth_back(at)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum IdChoice {
    Fresh,
    /// That of a request which was answered or cancelled.
    Former(Pick),
    /// That of a call which is open at a server.
    InUse(Pick),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    Once,
    /// For the conversation, or always.
    Lasting,
    No,
    /// The host declines the form without showing it.
    Unseen,
}

/// How a server answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    Honest,
    Error,
    Unclean,
    UncleanError,
    Huge,
    Invalid,
}

/// What a server says without being asked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remark {
    Log,
    Progress,
    ToolsChanged,
    ListRoots,
    Elicit,
    Sample,
    CancelOwnRequest,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// The host sends a request. If `is_prompt`, a [`Self::Prepare`] follows.
    Request {
        kind: Kind,
        server: Pick,
        id: IdChoice,
        is_prompt: bool,
    },
    Cancel(Pick),
    /// The host cancels a request that has had its answer.
    CancelLate(Pick),
    /// The person answers a question that is open.
    Decide(Pick, Choice),
    /// The person answers any question, which may have been answered or withdrawn.
    DecideLate(Pick, Choice),
    /// The host answers a server's request, perhaps not for the first time.
    AnswerServer(Pick),
    Reset,
    /// The person adds or removes a server's extra grant.
    Regrant(Pick),
    Close,
    Answer(Pick, Manner),
    AnswerAgain(Pick),
    AnswerUnasked(Pick),
    Say {
        server: Pick,
        remark: Remark,
        is_unclean: bool,
    },
    WantHost(Pick),
    Crash(Pick),
    FinishJob(Pick),
    FailStart(Pick),
    /// The next call cannot be logged.
    BreakLog,
    /// Every job finishes, and servers answer all but calls.
    Prepare,
    /// The clock jumps. A timekeeper that is not punctual lets the next input come first.
    Wait {
        seconds: u64,
        is_punctual: bool,
    },
}

pub fn cases() -> impl Strategy<Value = (Setup, Vec<Action>)> {
    (setups(), prop::collection::vec(actions(), 0..100))
}

fn setups() -> impl Strategy<Value = Setup> {
    use Dialect::*;
    let sometimes = || prop::bool::weighted(0.3);
    let revision = prop_oneof![3 => select(&mcp::LEGACY[..]), 2 => Just(mcp::MODERN)];
    let host = (prop::bool::weighted(0.6), revision, prop::bool::weighted(0.8));
    let unlisted = select(&[Unlisted::Ask, Unlisted::Ask, Unlisted::Deny, Unlisted::Observe][..]);
    let rules = (unlisted, prop::option::weighted(0.25, 1..5u64), sometimes(), sometimes(), sometimes());
    let server = (select(&[Answers, Answers, Refuses, Ignores, Exits][..]), any::<bool>());
    (host, rules, prop::collection::vec(server, 2..=3)).prop_map(|(host, rules, servers)| {
        let (is_merged, revision, can_ask) = host;
        let (unlisted, turn_limit, has_quota, has_timeout, blocks) = rules;
        let servers = if is_merged { servers } else { vec![(Answers, false)] };
        Setup { is_merged, revision, can_ask, unlisted, turn_limit, has_quota, has_timeout, blocks, servers }
    })
}

fn actions() -> impl Strategy<Value = Action> {
    use Action::*;
    let choice = || select(&[Choice::Once, Choice::Once, Choice::Lasting, Choice::No, Choice::Unseen][..]);
    let wait = (select(&[1, 1, 3, 9, 21, 40, 601][..]), prop::bool::weighted(0.8));
    prop_oneof![
        100 => requests(),
        16 => picks().prop_map(Cancel),
        6 => picks().prop_map(CancelLate),
        40 => (picks(), choice()).prop_map(|(pick, choice)| Decide(pick, choice)),
        6 => (picks(), choice()).prop_map(|(pick, choice)| DecideLate(pick, choice)),
        10 => picks().prop_map(AnswerServer),
        10 => Just(Reset),
        8 => picks().prop_map(Regrant),
        1 => Just(Close),
        50 => answers(),
        5 => picks().prop_map(AnswerAgain),
        3 => picks().prop_map(AnswerUnasked),
        24 => remarks(),
        20 => picks().prop_map(WantHost),
        4 => picks().prop_map(Crash),
        24 => picks().prop_map(FinishJob),
        2 => picks().prop_map(FailStart),
        2 => Just(BreakLog),
        24 => Just(Prepare),
        16 => wait.prop_map(|(seconds, is_punctual)| Wait { seconds, is_punctual }),
    ]
}

fn picks() -> impl Strategy<Value = Pick> {
    (0..6usize).prop_map(Pick)
}

fn requests() -> impl Strategy<Value = Action> {
    use Kind::*;
    let denied =
        [OutsidePath, LinkedPath, BreaksSchema, BreaksContract, HiddenTool, UnpinnedTool, UnknownTool];
    let kind = prop_oneof![
        4 => select(&[Look, Look, Send, Read, GrantedPath, ExtraPath][..]),
        1 => select(denied.to_vec()),
        1 => select(&[List, List, List, Ping, Discover, Listen][..]),
    ];
    let id = prop_oneof![
        4 => Just(IdChoice::Fresh),
        2 => picks().prop_map(IdChoice::Former),
        1 => picks().prop_map(IdChoice::InUse),
    ];
    (kind, picks(), id, any::<bool>()).prop_map(|(kind, server, id, is_prompt)| Action::Request {
        kind,
        server,
        id,
        is_prompt,
    })
}

fn answers() -> impl Strategy<Value = Action> {
    use Manner::*;
    let manners = &[Honest, Honest, Honest, Error, Unclean, Unclean, UncleanError, Huge, Invalid][..];
    (picks(), select(manners)).prop_map(|(pick, manner)| Action::Answer(pick, manner))
}

fn remarks() -> impl Strategy<Value = Action> {
    use Remark::*;
    let remarks = &[Log, Progress, ToolsChanged, ListRoots, Elicit, Sample, CancelOwnRequest][..];
    (picks(), select(remarks), any::<bool>()).prop_map(|(server, remark, is_unclean)| Action::Say {
        server,
        remark,
        is_unclean,
    })
}
