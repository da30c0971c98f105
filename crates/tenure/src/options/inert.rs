//! HotSpot's well-known flags that have no meaning here. They are accepted, so that a JVM's command line works as it is,
//! and each gets a warning. Their names are listed whole, so that a misspelt one is still an error.

/// Switches that only ask for what Tenure does anyway. Turning one on gets no warning.
const ALWAYS_ON: &str = "
    ParallelRefProcEnabled SafepointTimeout UseAdaptiveSizePolicy UseContainerSupport UseDynamicNumberOfGCThreads
    UseParallelOldGC";

/// Collectors for short pauses, in whose place G1 runs unless another flag chooses otherwise.
const COLLECTORS: &str = "UseConcMarkSweepGC UseEpsilonGC UseParNewGC UseShenandoahGC UseZGC";

/// JDK 8's switches for the log.
const LOGGING: &str = "
    PrintAdaptiveSizePolicy PrintGCApplicationConcurrentTime PrintGCApplicationStoppedTime PrintGCCause PrintGCDateStamps
    PrintGCID PrintGCTimeStamps PrintHeapAtGC PrintPromotionFailure PrintReferenceGC PrintSafepointStatistics PrintTLAB
    PrintTenuringDistribution UseGCLogFileRotation";

const SWITCHES: &str = "
    AggressiveHeap AggressiveOpts AlwaysActAsServerClassMachine AlwaysPreTouchStacks AutoCreateSharedArchive
    BackgroundCompilation BindGCTaskThreadsToCPUs CMSClassUnloadingEnabled CMSConcurrentMTEnabled CMSEdenChunksRecordAlways
    CMSIncrementalMode CMSParallelInitialMarkEnabled CMSParallelRemarkEnabled CMSScavengeBeforeRemark ClassUnloading
    ClassUnloadingWithConcurrentMark CompactStrings CreateCoredumpOnCrash DebugNonSafepoints DisableAttachMechanism
    DisplayVMOutputToStderr DisplayVMOutputToStdout DoEscapeAnalysis EnableDynamicAgentLoading EnableJVMCI
    ErrorFileToStderr ExplicitGCInvokesConcurrentAndUnloadsClasses FlightRecorder G1EagerReclaimHumongousObjects
    G1PeriodicGCInvokesConcurrent G1UsePreventiveGC HeapDumpAfterFullGC HeapDumpBeforeFullGC LogVMOutput MaxFDLimit
    OmitStackTraceInFastThrow OptimizeStringConcat PreserveFramePointer PrintClassHistogram PrintCodeCache
    PrintCommandLineFlags PrintCompilation PrintConcurrentLocks PrintFlagsFinal PrintNMTStatistics
    PrintStringDeduplicationStatistics PrintVMOptions ResizePLAB RestrictContended ScavengeBeforeFullGC SegmentedCodeCache
    ShenandoahUncommit ShowCodeDetailsInExceptionMessages ShrinkHeapInSteps StartAttachListener TieredCompilation
    UnlockCommercialFeatures UseAES UseAESCTRIntrinsics UseAESIntrinsics UseAdaptiveGCBoundary
    UseAdaptiveSizePolicyWithSystemGC UseBiasedLocking UseCGroupMemoryLimitForHeap UseCMSCompactAtFullCollection
    UseCMSInitiatingOccupancyOnly UseCodeCacheFlushing UseCompactObjectHeaders UseCompressedClassPointers UseCompressedOops
    UseCondCardMark UseCountedLoopSafepoints UseFastAccessorMethods UseGCTaskAffinity UseHugeTLBFS UseJVMCICompiler
    UseMaximumCompactionOnSystemGC UseNUMAInterleaving UseSHM UseStringDeduplication UseThreadPriorities ZGenerational
    ZProactive ZUncommit";

const SETTINGS: &str = "
    AdaptiveSizePolicyWeight AllocateHeapAt AllocatePrefetchStyle ArchiveClassesAtExit AsyncLogBufferSize AutoBoxCacheMax
    BiasedLockingStartupDelay CICompilerCount CMSFullGCsBeforeCompaction CMSInitiatingOccupancyFraction
    CMSMaxAbortablePrecleanTime CMSWaitDuration CompileCommand CompileThreshold CompressedClassSpaceSize ErrorFile
    FlightRecorderOptions G1ConcMarkStepDurationMillis G1ConcRSHotCardLimit G1ConcRefinementServiceIntervalMillis
    G1ConcRefinementThreads G1ConfidencePercent G1HeapWastePercent G1MixedGCCountTarget G1OldCSetRegionThresholdPercent
    G1PeriodicGCInterval G1PeriodicGCSystemLoadThreshold G1RSetUpdatingPauseTimePercent G1ReservePercent
    G1SATBBufferEnqueueingThresholdPercent GCDrainStackTargetSize GCHeapFreeLimit GCLockerRetryAllocationCount
    GCLogFileSize GCPauseIntervalMillis GCTimeLimit GCTimeRatio GuaranteedSafepointInterval HeapBaseMinAddress
    HeapDumpGzipLevel InitialCodeCacheSize InitialSurvivorRatio LargePageSizeInBytes LogFile LoopStripMiningIter
    MarkStackSize MarkStackSizeMax MarkSweepDeadRatio MaxDirectMemorySize MaxGCMinorPauseMillis MaxHeapFreeRatio
    MaxInlineLevel MaxInlineSize MaxJavaStackTraceDepth MaxMetaspaceFreeRatio MaxMetaspaceSize MaxPermSize MetaspaceSize
    MinHeapDeltaBytes MinHeapFreeRatio MinMetaspaceFreeRatio MinSurvivorRatio NativeMemoryTracking NonNMethodCodeHeapSize
    NonProfiledCodeHeapSize NumberOfGCLogFiles ObjectAlignmentInBytes OldPLABSize OldSize OnError OnOutOfMemoryError
    ParGCCardsPerStrideChunk ParallelCMSThreads PerBytecodeRecompilationCutoff PerMethodRecompilationCutoff PermSize
    PretenureSizeThreshold PrintFLSStatistics ProfiledCodeHeapSize ReservedCodeCacheSize SharedArchiveFile
    ShenandoahGCHeuristics ShenandoahGCMode ShenandoahGuaranteedGCInterval ShenandoahUncommitDelay SoftRefLRUPolicyMSPerMB
    StartFlightRecording StringDeduplicationAgeThreshold StringTableSize ThreadPriorityPolicy ThreadStackSize
    TieredStopAtLevel TrimNativeHeapInterval TypeProfileWidth UseAVX YoungPLABSize ZAllocationSpikeTolerance
    ZCollectionInterval ZFragmentationLimit ZUncommitDelay";

/// The launcher's flags, whole or up to their values.
const BARE: &str = "-Xbatch -Xcomp -Xdebug -Xint -Xmixed -Xnoclassgc -Xrs -client -server";
const ATTACHED: &str = "-Xmaxf -Xminf -Xshare: -Xss -Xverify:";

/// How a flag is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Switch,
    Setting,
    Bare,
    Attached,
}

#[derive(Clone, Copy)]
pub(super) struct Inert {
    pub name: &'static str,
    pub form: Form,
    pub is_always_on: bool,
    /// What follows `does nothing here`.
    pub advice: &'static str,
}

pub(super) fn all() -> impl Iterator<Item = Inert> {
    let group = |names: &'static str, form, is_always_on, advice| {
        names.split_whitespace().map(move |name| Inert { name, form, is_always_on, advice })
    };
    let groups = [
        group(ALWAYS_ON, Form::Switch, true, "; that is always on"),
        group(COLLECTORS, Form::Switch, false, "; the collectors are G1, which is the default, and Parallel"),
        group(LOGGING, Form::Switch, false, "; use -Xlog"),
        group(SWITCHES, Form::Switch, false, ""),
        group(SETTINGS, Form::Setting, false, ""),
        group(BARE, Form::Bare, false, ""),
        group(ATTACHED, Form::Attached, false, ""),
    ];
    groups.into_iter().flatten()
}

impl Inert {
    pub fn usage(&self) -> String {
        match self.form {
            Form::Switch => format!("-XX:+{}", self.name),
            Form::Setting => format!("-XX:{}=VALUE", self.name),
            Form::Bare => self.name.to_owned(),
            Form::Attached => format!("{}VALUE", self.name),
        }
    }
}

/// The JDK's tags that are common in selectors. One that selects nothing here gets a warning, as it does there.
pub(super) const JDK_TAGS: &str = "
    alloc barrier bot cds class classhisto codecache compaction compilation container coops cset director ergo exceptions
    exit freelist heap humongous ihop init jfr jit jni liveness load metaspace mmu module monitorinflation nmethod numa
    objecttagging os pagesize periodic plab promotion ref refine reloc remset resolve start startuptime stats stringdedup
    stringtable survivor sweep thread tracking unload verify vmoperation vmthread workgang cleanup";
