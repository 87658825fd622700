//! A merged list that is too long for one message. Its later pages are kept here, so a cursor is ours
//! alone, and carries no text to a server.

use std::collections::{HashMap, VecDeque};

use serde_json::{Value, json};

/// The size of a page. The TypeScript clients drop a connection at 10 MiB, and some hosts read only a first
/// page, so it is as large as it can be.
const PAGE_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Overflow {
    /// For each kind of list, the cursor that was last given out, and the items that it leads to.
    rests: HashMap<&'static str, (String, VecDeque<Value>)>,
    cursors: u64,
}

impl Overflow {
    /// The first page of these items, as the result's `field`.
    pub fn page(&mut self, field: &'static str, mut items: VecDeque<Value>) -> Value {
        let mut bytes = 0;
        let fits = |item: &&Value| {
            bytes += item.to_string().len();
            bytes <= PAGE_BYTES
        };
        let count = items.iter().take_while(fits).count().max(1).min(items.len());
        let mut page = json!({field: items.drain(..count).collect::<Value>()});
        if !items.is_empty() {
            self.cursors += 1;
            page["nextCursor"] = self.cursors.to_string().into();
            self.rests.insert(field, (self.cursors.to_string(), items));
        }
        page
    }

    pub fn next_page(&mut self, field: &'static str, cursor: &str) -> Option<Value> {
        self.rests.get(field).filter(|(latest, _)| latest == cursor)?;
        let (_, items) = self.rests.remove(field)?;
        Some(self.page(field, items))
    }
}
