//! The phases that only G1's pauses have.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    FreeRegions,
    LogRoots,
    Marking,
    ChooseCandidates,
}

impl From<Step> for &'static str {
    fn from(step: Step) -> Self {
        match step {
            Step::FreeRegions => "Free Regions",
            Step::LogRoots => "Log Roots",
            Step::Marking => "Marking Step",
            Step::ChooseCandidates => "Choose Candidates",
        }
    }
}
