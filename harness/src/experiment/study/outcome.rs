//! What the trend shows of a study that has a verdict of its own.

use std::path::Path;

use super::{
    question::Question,
    records::{Manifest, run_folders, stored_answer},
};
use crate::{
    history::{self, Reader},
    judge::Verdict,
    report::trend::Outcome,
};

/// None for a study whose runs are what counts, such as a sweep. The path is that of the folder.
pub fn outcome(folder: &Path) -> Option<Outcome> {
    let Manifest { scenario, question, .. } = Manifest::read(folder).ok()?;
    let title = match question {
        Question::Ab(ab) => format!("{scenario}: ab {}={}", ab.sides.name, ab.sides.values.join(",")),
        Question::Hunt(_) => format!("{scenario}: hunt"),
        _ => return None,
    };
    let answer = stored_answer(folder);
    let verdict = serde_json::from_value(answer["verdict"].clone()).unwrap_or(Verdict::Inconclusive);
    let starts =
        run_folders(folder).into_iter().filter_map(|run| Reader::open(&run.join(history::FILE_NAME)).ok());
    Some(Outcome {
        title,
        started: starts.map(|(start, _)| start.started).next()?,
        verdict,
        answer: answer["answer"].as_str().unwrap_or("It was ended before it had an answer.").to_owned(),
        path: folder.to_owned(),
    })
}
