//! Gives a new file the time, owner, mode and extended attributes of an old one.
//!
//! If an owner or ACL cannot be kept, nobody gets more access than the old file gave.

use super::input::Input;
use super::stat::Stat;
use crate::error::{At, Result};
use std::ffi::OsString;
use std::fs::File;
use std::io;

const ACL: &str = "system.posix_acl_access";

/// These sign a file's bytes, so they do not hold for a rewritten one.
const SIGNATURES: [&str; 2] = ["security.ima", "security.evm"];

#[derive(Clone, Debug)]
pub(crate) struct Access {
    stat: Stat,
    attributes: Vec<(OsString, Vec<u8>)>,
}

impl Access {
    pub fn of(input: &Input) -> Result<Self> {
        Ok(Self {
            stat: input.stat,
            attributes: read_attributes(input).at(&input.source)?,
        })
    }

    /// The access for a file that replaces `input` with other contents.
    pub fn of_rewritten(input: &Input) -> Result<Self> {
        let mut access = Self::of(input)?;
        access
            .attributes
            .retain(|(name, _)| !SIGNATURES.iter().any(|it| name == it));
        Ok(access)
    }

    /// The access for an archive. Everyone may read it who may read or run one of the binaries `users`.
    pub fn of_data<'a>(users: impl Iterator<Item = &'a Input>) -> Result<Self> {
        let mut users = users.map(Self::of).collect::<Result<Vec<_>>>()?;
        let has_one_acl = users.windows(2).all(|pair| pair[0].acl() == pair[1].acl());
        for user in &mut users {
            if !has_one_acl {
                user.stat.mode = user.mode_without_acl();
            }
            user.attributes
                .retain(|(name, _)| has_one_acl && name == ACL);
        }
        let both = |mut all: Self, one: Self| {
            all.stat.mode |= one.stat.mode;
            all.stat.modified = all.stat.modified.max(one.stat.modified);
            all
        };
        let none = Self {
            stat: Stat::new_file(),
            attributes: Vec::new(),
        };
        let mut all = users.into_iter().reduce(both).unwrap_or(none);
        all.stat.mode = 0o600 | all.stat.mode & 0o444 | (all.stat.mode & 0o111) << 2;
        Ok(all)
    }

    fn acl(&self) -> Option<&[u8]> {
        self.attributes
            .iter()
            .find(|(name, _)| name == ACL)
            .map(|(_, value)| value.as_slice())
    }

    /// With an ACL, a mode's group bits are only a mask. Without it, the group and others may do
    /// only what the ACL allows to each user who falls into that class.
    fn mode_without_acl(&self) -> u32 {
        const ACL_USER: u8 = 0x02;
        const ACL_GROUP_OBJ: u8 = 0x04;
        const ACL_GROUP: u8 = 0x08;
        let mode = self.stat.mode;
        let mask = mode >> 3 & 7;
        let (mut group, mut other) = (mask, mode & 7);
        // A version word, then an e_tag, an e_perm and an e_id for each entry.
        let entries = self.acl().and_then(|acl| acl.get(4..)).unwrap_or_default();
        for entry in entries.as_chunks::<8>().0 {
            let allowed = u32::from(entry[2]) & mask;
            if [ACL_USER, ACL_GROUP_OBJ].contains(&entry[0]) {
                group &= allowed;
            }
            if [ACL_USER, ACL_GROUP].contains(&entry[0]) {
                other &= allowed;
            }
        }
        mode & !0o77 | group << 3 | other
    }

    /// Returns the names of the attributes that `file` cannot take.
    #[cfg(unix)]
    pub fn apply(&self, file: &File) -> io::Result<Vec<OsString>> {
        use std::os::unix::fs::{PermissionsExt, fchown};
        use xattr::FileExt;

        file.set_modified(self.stat.modified)?;
        // A change of owner clears capabilities, so it comes first.
        let (user, group) = self.stat.owner;
        let has_owner = fchown(file, Some(user), Some(group)).is_ok();
        let has_group = has_owner || fchown(file, None, Some(group)).is_ok();

        // The folder's default ACL may have given the file one. Most files have none to remove.
        let _ = file.remove_xattr(ACL);
        let mut lost = Vec::new();
        // An ACL may take away the right to write the others.
        let (acl, others): (Vec<_>, Vec<_>) = self.attributes.iter().partition(|it| it.0 == ACL);
        for (name, value) in others.into_iter().chain(acl) {
            if file.set_xattr(name, value).is_err() {
                lost.push(name.clone());
            }
        }

        let has_lost_acl = lost.iter().any(|name| name == ACL);
        let mut mode = if has_lost_acl {
            self.mode_without_acl()
        } else {
            self.stat.mode
        };
        if !has_owner && self.stat.kind != super::stat::Kind::Folder {
            // These bits would grant the new owner's rights.
            mode &= !0o6000;
        }
        if !has_group {
            // The members of the new group were among the others.
            mode &= !0o70 | (mode & 7) << 3;
        }
        file.set_permissions(PermissionsExt::from_mode(mode))?;
        Ok(lost)
    }

    #[cfg(not(unix))]
    pub fn apply(&self, file: &File) -> io::Result<Vec<OsString>> {
        file.set_modified(self.stat.modified).map(|()| Vec::new())
    }
}

#[cfg(unix)]
fn read_attributes(input: &Input) -> io::Result<Vec<(OsString, Vec<u8>)>> {
    let names = match xattr::list(&input.source) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => return Ok(Vec::new()),
        names => names?,
    };
    let read = |name| Ok(xattr::get(&input.source, &name)?.map(|value| (name, value)));
    names.map(read).filter_map(Result::transpose).collect()
}

#[cfg(not(unix))]
fn read_attributes(_: &Input) -> io::Result<Vec<(OsString, Vec<u8>)>> {
    Ok(Vec::new())
}
