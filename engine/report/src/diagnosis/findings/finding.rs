//! A cause of lost time, and the code that it lies in.

use serde::Serialize;

use crate::analysis::spread::RankOrThread;

#[derive(Clone, Default, Serialize)]
pub struct Where {
    /// `None` if the run has no function there.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// From the innermost.
    pub callers: Vec<String>,
    /// Those that run it most on the critical path. Each has a tenth of that or more.
    pub ranks: Vec<u32>,
    pub threads: Vec<RankOrThread>,
}

#[derive(Clone, Serialize)]
pub struct Finding {
    pub kind: &'static str,
    /// Which of the causes of that kind it is, where those can be told apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<&'static str>,
    /// Of elapsed time, which removing it would save.
    pub seconds: f64,
    #[serde(rename = "where")]
    pub place: Where,
    pub evidence: String,
    pub advice: &'static str,
}
