//! Hints for misspelt words.

/// A hint that names the valid word nearest to `word`.
pub(crate) fn suggest<'a>(word: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let word = word.to_lowercase();
    let nearest = valid
        .into_iter()
        .min_by_key(|it| strsim::damerau_levenshtein(&word, &it.to_lowercase()));
    nearest
        .map(|nearest| format!("; did you mean `{nearest}`?"))
        .unwrap_or_default()
}
