//! The files through which the person answers a question that the host cannot ask.
//!
//! A gateway writes each question to a file that is named by its code. The person's command renames the file,
//! and the gateway looks for the new name before the host's next message.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use crate::session::{Answer, Input};

/// How many of a gateway's questions can be answered. Older ones are removed.
const MAX_OPEN: usize = 16;
/// A file of this age was left by a gateway that was killed, or is about a call that nobody remembers.
const MAX_AGE: Duration = Duration::from_secs(3600);

/// The folder of open questions. They hold calls' arguments, so no tool may be able to read or write it.
pub struct Questions {
    folder: PathBuf,
    /// The codes of the questions that this gateway has written.
    own: VecDeque<String>,
}

impl Questions {
    /// Uses a folder, which need not exist yet.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, own: VecDeque::new() }
    }

    /// Returns the text of the open question with this code.
    pub fn read(&self, code: &str) -> Option<String> {
        let is_code = code.bytes().all(|byte| byte.is_ascii_hexdigit());
        fs::read_to_string(is_code.then(|| self.folder.join(code))?).ok()
    }

    /// Allows the call that an open question is about, and perhaps calls like it too.
    pub fn allow(&self, code: &str, for_conversation: bool) -> io::Result<()> {
        let answer = if for_conversation { Answer::ForConversation } else { Answer::Once };
        fs::rename(self.folder.join(code), self.answered(code, &answer))
    }

    pub(super) fn write(&mut self, code: String, text: &str) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let is_old = |entry: &fs::DirEntry| {
            let age = entry.metadata().and_then(|found| found.modified()).map(|time| time.elapsed());
            age.is_ok_and(|age| age.is_ok_and(|age| age > MAX_AGE))
        };
        fs::read_dir(&self.folder)?.flatten().filter(is_old).for_each(|old| _ = fs::remove_file(old.path()));
        // A temporary file is readable only by its owner.
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(text.as_bytes())?;
        file.persist(self.folder.join(&code))?;
        self.own.retain(|own| *own != code);
        self.own.push_back(code);
        self.remove_beyond(MAX_OPEN);
        Ok(())
    }

    /// Takes the answers that the person has given since the last look.
    pub(super) fn take_answers(&mut self) -> Vec<Input> {
        let possible =
            self.own.iter().flat_map(|code| [(code, Answer::Once), (code, Answer::ForConversation)]);
        let given = possible.filter(|(code, answer)| fs::remove_file(self.answered(code, answer)).is_ok());
        let given: Vec<_> = given.map(|(code, answer)| (code.clone(), answer)).collect();
        self.own.retain(|own| given.iter().all(|(code, _)| code != own));
        given.into_iter().map(|(code, answer)| Input::Consented { code, answer }).collect()
    }

    pub(super) fn remove_beyond(&mut self, kept: usize) {
        for code in self.own.drain(..self.own.len().saturating_sub(kept)) {
            let _ = fs::remove_file(self.folder.join(code));
        }
    }

    fn answered(&self, code: &str, answer: &Answer) -> PathBuf {
        self.folder.join(code).with_extension(if *answer == Answer::Once { "once" } else { "conversation" })
    }
}
