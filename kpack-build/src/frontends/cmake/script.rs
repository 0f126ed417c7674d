//! CMake's language, as far as we write and read it.

use std::fmt::Display;
use std::path::Path;

/// CMake code in which every argument stays text.
#[derive(Debug, Default)]
pub(crate) struct Script(String);

impl Script {
    pub fn call(&mut self, command: &str, arguments: &[&dyn Display]) -> &mut Self {
        // A bracket argument has no escapes. Its closing bracket only has to be one that the text does not
        // hold.
        let quote = |argument: &&dyn Display| {
            let text = argument.to_string();
            let fence = (0..)
                .map(|length| "=".repeat(length))
                .find(|it| !format!("{text}]").contains(&format!("]{it}]")));
            // CMake drops a line break right after the opening bracket.
            let guard = if text.starts_with(['\n', '\r']) {
                "\n"
            } else {
                ""
            };
            format!("[{0}[{guard}{text}]{0}]", fence.expect("the text ends"))
        };
        self.0 += &format!(
            "{command}({})\n",
            arguments.iter().map(quote).collect::<Vec<_>>().join(" ")
        );
        self
    }

    pub fn set(&mut self, name: impl Display, value: impl Display) -> &mut Self {
        self.call("set", &[&name, &value])
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    #[cfg(feature = "cli")]
    pub fn write(&self, path: &Path) -> crate::error::Result<()> {
        crate::fs::write_if_changed(path, self.0.as_bytes())
    }
}

/// A path as CMake writes it.
pub(crate) fn path(path: &Path) -> String {
    let text = path.to_string_lossy();
    if cfg!(windows) {
        text.trim_start_matches(r"\\?\").replace('\\', "/")
    } else {
        text.into_owned()
    }
}

pub(crate) fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(';').filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_ends_its_bracket_argument() {
        let mut script = Script::default();
        script.call("set", &[&"${x}", &"a]]b]=", &"\nline"]);
        assert_eq!(script.0, "set([[${x}]] [==[a]]b]=]==] [[\n\nline]])\n");
    }
}
