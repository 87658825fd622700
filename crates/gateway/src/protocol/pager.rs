//! Follows the pages of one listing for as long as they bring something new.
//!
//! Some servers give a cursor with every page, and answer it with the same page or an empty one.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

/// These end a listing whose server never stops giving new items.
const MAX_PAGES: usize = 1000;
const MAX_ITEMS: usize = 200_000;

/// A server that filters its items after it has paged them may give empty pages before more items.
const MAX_EMPTY_PAGES: usize = 100;

/// Names and cursors are kept as keyed hashes, since a server decides how long they are.
#[derive(Default)]
pub(crate) struct Pager {
    hasher: RandomState,
    names: HashSet<u64>,
    cursors: HashSet<u64>,
    pages: usize,
    empty_pages: usize,
    last_cursor: Option<String>,
}

/// What follows a page.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// The page with this cursor.
    Page(String),
    End,
    /// The listing goes on, and is already longer than the limit.
    TooLong,
}

impl Pager {
    /// Takes in a page, whose array `field` holds items that are known by their `name`. The items
    /// that an earlier page gave are removed from it, and so is a cursor that leads nowhere.
    pub fn turn(&mut self, page: &mut Value, field: &str, name: &str) -> Next {
        let hash = |item: &Value| item[name].as_str().map(|name| self.hasher.hash_one(name));
        let mut none = Vec::new();
        let items = page.get_mut(field).and_then(Value::as_array_mut).unwrap_or(&mut none);
        let was_empty = items.is_empty();
        items.retain(|item| hash(item).is_none_or(|hash| !self.names.contains(&hash)));
        let is_repeat = items.is_empty() && !was_empty;
        self.names.extend(items.iter().filter_map(hash));
        self.pages += 1;
        self.empty_pages = if was_empty { self.empty_pages + 1 } else { 0 };

        self.last_cursor = page["nextCursor"].as_str().map(str::to_owned);
        let Some(cursor) = self.last_cursor.clone() else { return Next::End };
        // A cursor that is a handle on the server's own state stays the same while the items change.
        let is_new_cursor = self.cursors.insert(self.hasher.hash_one(&cursor));
        if is_repeat || was_empty && !is_new_cursor || self.empty_pages >= MAX_EMPTY_PAGES {
            page.as_object_mut().map(|fields| fields.shift_remove("nextCursor"));
            Next::End
        } else if self.pages >= MAX_PAGES || self.names.len() >= MAX_ITEMS {
            Next::TooLong
        } else {
            Next::Page(cursor)
        }
    }

    /// Whether the page with this cursor comes after the last one. A host may ask for any page again.
    pub fn is_continued_by(&self, cursor: Option<&str>) -> bool {
        cursor.is_some() && cursor == self.last_cursor.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The names that a listing gives, how many pages that took, and how it ended.
    fn follow(serve: impl Fn(usize) -> (Vec<usize>, Option<usize>)) -> (Vec<Value>, usize, Next) {
        let (mut pager, mut names) = (Pager::default(), Vec::new());
        loop {
            let (items, cursor) = serve(pager.pages);
            let items: Value = items.iter().map(|name| json!({"name": name.to_string()})).collect();
            let mut page = json!({"tools": items, "nextCursor": cursor.map(|cursor| cursor.to_string())});
            let next = pager.turn(&mut page, "tools", "name");
            names.extend(page["tools"].as_array().unwrap().iter().map(|item| item["name"].clone()));
            if !matches!(next, Next::Page(_)) {
                return (names, pager.pages, next);
            }
        }
    }

    #[test]
    fn a_listing_ends_when_it_makes_no_progress() {
        let one = || vec![json!("0")];
        let first_only = |page| if page == 0 { vec![0] } else { Vec::new() };
        assert_eq!(follow(|_| (vec![0], Some(8))), (one(), 2, Next::End));
        assert_eq!(follow(|page| (vec![0], Some(page))), (one(), 2, Next::End));
        assert_eq!(follow(|page| (first_only(page), Some(8))), (one(), 2, Next::End));
        assert_eq!(follow(|page| (first_only(page), Some(page))), (one(), 1 + MAX_EMPTY_PAGES, Next::End));
        assert_eq!(follow(|page| (vec![page % 3], Some(page % 3))).0, ["0", "1", "2"]);
    }

    #[test]
    fn overlapping_and_empty_pages_and_a_constant_cursor_are_followed() {
        assert_eq!(follow(|page| (vec![page, page + 1], (page < 1).then_some(page))).0, ["0", "1", "2"]);
        assert_eq!(
            follow(|page| (Vec::from_iter((page == 5).then_some(0)), (page < 5).then_some(page))).0,
            ["0"]
        );
        assert_eq!(follow(|page| (vec![page], (page < 2).then_some(8))).0, ["0", "1", "2"]);
        assert_eq!(follow(|page| (vec![page], Some(page))).2, Next::TooLong);
    }
}
