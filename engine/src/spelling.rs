//! "Did you mean" for mistyped names.

/// Past this many, comparing each fault with every known name would make a check quadratic.
const MAX_COMPARED: usize = 5_000;
const MAX_LISTED: usize = 24;
const MAX_NAME_BYTES: usize = 128;

/// The remedy for `word` not being one of `known`: the nearest of them, or else `otherwise`.
pub(crate) fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>, otherwise: &str) -> String {
    let word = word.to_lowercase();
    let allowed = (word.chars().count() / 3).max(1);
    let nearest = (known.into_iter().take(MAX_COMPARED))
        .filter(|name| word.len() <= MAX_NAME_BYTES && name.len().abs_diff(word.len()) <= allowed)
        .map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name))
        .filter(|&(distance, _)| distance <= allowed)
        .min();
    nearest.map_or_else(|| otherwise.to_owned(), |(_, name)| format!("did you mean `{name}`?"))
}

/// The remedy for `word` not being one of a few fixed choices.
pub(crate) fn suggest_choice(word: &str, choices: &[&str]) -> String {
    let listed = choices[..choices.len().min(MAX_LISTED)].join("`, `");
    suggest(word, choices.iter().copied(), &format!("use one of `{listed}`"))
}
