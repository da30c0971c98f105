//! A pause in the form that `page/pictures.js` draws.

use tenure::__private::RegionMap;
use tenure::events::{PauseKind, PauseReport};

/// What a region is used for. The page keeps 0 for one that is not in memory.
#[derive(Clone, Copy)]
enum Use {
    Free = 1,
    Eden,
    Survivors,
    Old,
    LargeObject,
}

#[derive(Default)]
pub struct Painter {
    /// The addresses of the young regions that the last collection left, in order. Any other young region is eden's.
    survivors: Vec<usize>,
}

impl Painter {
    /// The pause's figures as JSON, and its maps before and after.
    pub fn paint(&mut self, report: &PauseReport) -> (String, [Vec<u8>; 2]) {
        let [before, after] = &report.region_maps[..] else { panic!("the heap maps its regions") };
        // Only G1 has region sets. Each of Parallel's spaces is a run, too.
        let is_g1 = !report.region_sets.is_empty();
        let cells_before = self.cells(before, is_g1);
        if !matches!(report.kind, PauseKind::Remark | PauseKind::Cleanup) {
            let young = after.regions.iter().filter(|region| region.is_young && region.used > 0);
            self.survivors = young.map(|region| region.address).collect();
        }
        let figures = [
            ("kind", format!("\"{:?}\"", report.kind)),
            ("cause", format!("\"{:?}\"", report.cause)),
            ("milliseconds", (report.duration.as_secs_f64() * 1000.0).to_string()),
            ("before", report.before.used().to_string()),
            ("after", report.after.used().to_string()),
            ("survived", report.survived.to_string()),
            ("promoted", report.promoted.to_string()),
            ("regionSize", after.region_size.to_string()),
            ("mostRegions", after.most.to_string()),
        ];
        let json = figures.map(|(name, value)| format!("\"{name}\":{value}")).join(",");
        (format!("{{{json}}}"), [cells_before, self.cells(after, is_g1)])
    }

    /// Two bytes for each region: its use, and how full it is out of 255.
    fn cells(&self, map: &RegionMap, is_g1: bool) -> Vec<u8> {
        let cells = map.regions.iter().flat_map(|region| {
            let usage = match region.used {
                0 => Use::Free,
                _ if region.is_young && self.survivors.binary_search(&region.address).is_ok() => Use::Survivors,
                _ if region.is_young => Use::Eden,
                _ if region.is_in_run && is_g1 => Use::LargeObject,
                _ => Use::Old,
            };
            [usage as u8, (region.used as u64 * 255).div_ceil(map.region_size as u64) as u8]
        });
        cells.collect()
    }
}
