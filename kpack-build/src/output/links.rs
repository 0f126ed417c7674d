//! Finishes the one step of an in-place run that a rename cannot make whole: replacing several hard
//! links. A link that was left fat would otherwise be split again, under its own name.

use crate::error::Result;
use crate::fs::{Input, Staged};
use std::collections::HashSet;

/// Replaces each of `inputs` with the split file that a killed run had ready for it, if that run replaced one
/// of its other names.
pub(crate) fn finish_hard_links(inputs: &mut [Input]) -> Result<()> {
    let mut published = HashSet::new();
    for input in inputs.iter() {
        if input.stat.has_links {
            published.extend(input.stat.inode);
        }
    }
    if published.is_empty() {
        return Ok(());
    }
    for input in inputs.iter_mut().filter(|input| input.stat.size > 0) {
        let Ok(ready) = Input::new(Staged::name_to_replace(input), input.path.clone()) else {
            continue;
        };
        if ready
            .stat
            .inode
            .is_some_and(|inode| published.contains(&inode))
        {
            Staged::at(ready.source)?.publish(&input.source)?;
            input.stat = ready.stat;
        }
    }
    Ok(())
}
