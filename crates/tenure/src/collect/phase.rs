//! The steps of a pause that the shared code times. A collector names its own in an enum like this.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    RetireBuffers,
    Verify,
    ConservativeRoots,
    Prepare,
    Evacuate,
    Mark,
    References,
    Sweep,
    PromoteInPlace,
    Plan,
    Compact,
    Resize,
    Survey,
    GiveBack,
    PreTouch,
}

impl From<Phase> for &'static str {
    fn from(phase: Phase) -> Self {
        match phase {
            Phase::RetireBuffers => "Retire Buffers",
            Phase::Verify => "Verify",
            Phase::ConservativeRoots => "Conservative Roots",
            Phase::Prepare => "Prepare",
            Phase::Evacuate => "Evacuate",
            Phase::Mark => "Mark",
            Phase::References => "Weak References",
            Phase::Sweep => "Sweep",
            Phase::PromoteInPlace => "Promote In Place",
            Phase::Plan => "Plan",
            Phase::Compact => "Compact",
            Phase::Resize => "Resize",
            Phase::Survey => "Survey",
            Phase::GiveBack => "Give Back",
            Phase::PreTouch => "Pre-touch",
        }
    }
}
