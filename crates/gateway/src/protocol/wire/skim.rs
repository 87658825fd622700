use super::Id;

/// How many messages of a batch have their ids kept.
const MAX_MEMBERS: usize = 4096;

/// Reads a line that cannot be parsed, in constant memory, to learn which call it belongs to.
#[derive(Default)]
pub struct Skim {
    pub depth: usize,
    in_string: bool,
    escaped: bool,
    /// The start of the current top-level key or value.
    token: Vec<u8>,
    key: Vec<u8>,
    pub deepest: usize,
    pub values: usize,
    /// Whether the outermost value is an array.
    is_batch: bool,
    /// The messages of a batch that have an id.
    pub members: Vec<Envelope>,
    pub envelope: Envelope,
}

/// The outermost fields of one message.
#[derive(Default)]
pub struct Envelope {
    pub id: Option<Id>,
    pub has_method: bool,
    /// Whether it has a `result` or an `error`.
    pub has_outcome: bool,
    pub has_version: bool,
}

impl Skim {
    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let was_top = self.depth == 1 + usize::from(self.is_batch);
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' => {
                    if self.depth == 0 {
                        self.is_batch = byte == b'[';
                    }
                    (self.depth, self.values) = (self.depth + 1, self.values + 1);
                    self.deepest = self.deepest.max(self.depth);
                }
                b':' if was_top => {
                    self.key = std::mem::take(&mut self.token);
                    match self.key.trim_ascii() {
                        b"\"method\"" => self.envelope.has_method = true,
                        b"\"result\"" | b"\"error\"" => self.envelope.has_outcome = true,
                        b"\"jsonrpc\"" => self.envelope.has_version = true,
                        _ => {}
                    }
                    continue;
                }
                b',' | b'}' | b']' => {
                    self.values += usize::from(byte == b',');
                    self.depth = self.depth.saturating_sub(usize::from(byte != b','));
                    if was_top {
                        let value = std::mem::take(&mut self.token);
                        if self.key.trim_ascii() == b"\"id\"" {
                            self.envelope.id =
                                serde_json::from_slice(&value).ok().as_ref().and_then(Id::parse);
                        }
                        if self.is_batch && byte != b',' {
                            self.end_member();
                        }
                        continue;
                    }
                }
                _ => {}
            }
            if was_top && self.token.len() < 256 {
                self.token.push(byte);
            }
        }
    }

    fn end_member(&mut self) {
        self.key.clear();
        let member = std::mem::take(&mut self.envelope);
        if member.id.is_some() && self.members.len() < MAX_MEMBERS {
            self.members.push(member);
        }
    }
}
