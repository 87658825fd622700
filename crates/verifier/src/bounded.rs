//! Lists that stop at their limit, so that an oversized one costs neither time nor memory.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, SeqAccess};
use serde::{Deserialize, Deserializer};

/// Reads at most `limit` items. `limit_text` states that limit in an error message.
pub(crate) fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
    limit: usize,
    limit_text: &'static str,
) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_seq(List { limit, limit_text, item: PhantomData })
}

struct List<T> {
    limit: usize,
    limit_text: &'static str,
    item: PhantomData<T>,
}

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for List<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a list of at most {}", self.limit_text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            if items.len() == self.limit {
                return Err(de::Error::custom(format_args!(
                    "it has more than the limit of {}",
                    self.limit_text
                )));
            }
            items.push(item);
        }
        Ok(items)
    }
}
