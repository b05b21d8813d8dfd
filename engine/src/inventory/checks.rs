//! Outside services that say whether a user may see a campaign.

use rkyv::{Archive, Serialize};

use crate::reason::Reason;

#[derive(Clone, Debug, Archive, Serialize)]
pub struct Check {
    pub id: String,
    pub url: String,
    /// Newest first.
    pub secrets: Vec<String>,
    pub timeout_ms: u32,
    /// Zero if its answers are not kept.
    pub cache_seconds: u32,
    pub paused: bool,
    /// Whether its campaigns serve while it gives no answer.
    pub fails_open: bool,
    /// Those that it is told.
    pub attributes: Vec<String>,
}

/// What one check is asked for one request, and what it answers.
#[derive(Clone, Debug)]
pub struct Question {
    pub check: usize,
    /// Positions in the snapshot, ascending.
    pub campaigns: Vec<u32>,
    /// Those of them that may serve, or why there is no answer.
    pub answer: Result<Vec<u32>, String>,
}

#[derive(Clone, Debug, Default)]
pub enum Verdicts {
    /// Nothing is asked without a server. Every campaign passes.
    #[default]
    Unasked,
    Known(Vec<Question>),
}

impl Verdicts {
    pub(crate) fn admit(&self, (position, check): (usize, &ArchivedCheck), campaign: u32) -> Result<(), Reason> {
        let Verdicts::Known(questions) = self else { return Ok(()) };
        let asked = questions.iter().find(|asked| asked.check == position && asked.campaigns.contains(&campaign));
        match asked.map(|asked| &asked.answer) {
            Some(Ok(eligible)) if eligible.contains(&campaign) => Ok(()),
            Some(Err(_)) if check.fails_open => Ok(()),
            Some(Ok(_)) => Err(Reason::Ineligible),
            Some(Err(_)) | None => Err(Reason::CheckFailed),
        }
    }

    pub(crate) fn failure_of(&self, check: usize) -> Option<&str> {
        let Verdicts::Known(questions) = self else { return None };
        questions.iter().find(|asked| asked.check == check)?.answer.as_ref().err().map(String::as_str)
    }
}
