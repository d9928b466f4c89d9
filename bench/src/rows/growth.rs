//! Tables that show how time and memory grow with the job.

use anyhow::{Context, Result};

use crate::client::{Client, Work};
use crate::figure::{Figure, grouped};
use crate::home::Home;
use crate::lab::Lab;
use crate::measure::wait_until;
use crate::report::Report;

pub struct Growth<'a> {
    pub lab: &'a Lab,
    pub report: &'a mut Report,
    pub title: &'a str,
}

impl Growth<'_> {
    /// Times a request to `plugin` at `size` and at ten times that, each on a new server.
    /// `prepare` sets up its home. `label` calls the size N.
    pub fn measure(
        &mut self,
        plugin: &str,
        label: &str,
        size: usize,
        prepare: impl Fn(&Home, usize) -> Result<Work>,
    ) -> Result<()> {
        self.measure_with_reset(plugin, label, size, prepare, |_, _| Ok(()))
    }

    /// For a request that changes what the next would find. `reset` runs before each, untimed.
    pub fn measure_with_reset(
        &mut self,
        plugin: &str,
        label: &str,
        size: usize,
        prepare: impl Fn(&Home, usize) -> Result<Work>,
        reset: impl Fn(&Home, usize) -> Result<()>,
    ) -> Result<()> {
        let label = format!("{label}, N = {}", grouped(size));
        let at = |size| {
            let home = self.lab.home(&[plugin])?;
            let work = prepare(&home, size)?;
            let mut client = serve_loaded(&home)?;
            let time = self.lab.budget.scaled(0.1).median(|| {
                reset(&home, size)?;
                client.time(&work)
            })?;
            anyhow::Ok((time, Figure::Bytes(client.process.peak_resident()?)))
        };
        let (time, memory) = at(size).with_context(|| label.clone())?;
        let (large_time, large_memory) = at(size * 10).with_context(|| format!("{label} x10"))?;
        let growth = large_time.div_duration_f64(time);
        let cells = [
            label,
            Figure::from(time).to_string(),
            format!("{} ({growth:.1}x)", Figure::from(large_time)),
            memory.to_string(),
            large_memory.to_string(),
        ];
        let header = ["work", "time", "at 10 N", "peak memory", "at 10 N"];
        self.report.line(self.title, &header, &cells);
        Ok(())
    }
}

/// A server whose only plugin has been compiled.
pub fn serve_loaded(home: &Home) -> Result<Client> {
    let mut client = home.serve()?;
    wait_until("the plugin to load", || Ok(!client.tools()?.0.is_empty()))?;
    Ok(client)
}
