//! Finishes the one step of an in-place run that a rename cannot make whole: replacing several hard
//! links. A link that was left fat would otherwise be split again, under its own name.

use super::classify::{Item, Role};
use super::staged::Staged;
use crate::error::Result;
use crate::input::Input;
use std::collections::HashSet;

/// Returns whether it has changed a file.
pub(super) fn finish_hard_links(items: &[Item]) -> Result<bool> {
    let split = items.iter().filter(|item| matches!(item.role, Role::Split(_)));
    let published: HashSet<_> = split.filter_map(|item| item.input.stat.inode).collect();
    let mut changed = false;
    for item in items
        .iter()
        .filter(|item| !published.is_empty() && matches!(item.original(items).role, Role::Fat(_)))
    {
        let staged = Staged::to_replace(&item.input);
        let inode = Input::new(staged.path().to_owned(), Default::default())
            .ok()
            .and_then(|it| it.stat.inode);
        if inode.is_some_and(|inode| published.contains(&inode)) {
            staged.publish(&item.input.source)?;
            changed = true;
        }
    }
    Ok(changed)
}
