//! A small line chart, as SVG that needs no script.

use askama::Template;

use super::one_line;
use crate::{judge::words, scenario::Unit};

/// The drawing area inside the template's view box.
const X: (f64, f64) = (64.0, 376.0);
const Y: (f64, f64) = (186.0, 12.0);

#[derive(Template)]
#[template(path = "report/plot.html")]
pub struct Plot {
    title: String,
    x_ticks: Vec<(f64, String)>,
    y_ticks: Vec<(f64, String)>,
    steps: Vec<f64>,
    lines: Vec<Line>,
}

pub struct Line {
    pub name: String,
    pub colour: usize,
    pub dots: Vec<Dot>,
}

/// With a note it is drawn as a point that links somewhere.
#[derive(Default)]
pub struct Dot {
    pub x: f64,
    pub y: f64,
    /// The ends of an interval around `y`.
    pub bar: Option<(f64, f64)>,
    pub note: String,
    pub link: String,
}

impl Plot {
    /// Times are on a log scale, and all else on a linear one from zero. `steps` are places to mark.
    pub fn new(
        title: &str,
        unit: Unit,
        lines: Vec<Line>,
        x_ticks: Vec<(f64, String)>,
        steps: &[f64],
    ) -> Self {
        let (lowest, highest) = lines
            .iter()
            .flat_map(|line| &line.dots)
            .map(|dot| dot.bar.unwrap_or((dot.y, dot.y)))
            .fold((f64::MAX, 0.0), |(low, high), bar| (bar.0.min(low), bar.1.max(high)));
        let scale = |y: f64| if unit == Unit::Seconds { y.max(1e-5).log10() } else { y };
        let ticks: Vec<f64> = if unit == Unit::Seconds {
            let low = scale(lowest.min(highest)).floor();
            (low as i32..=scale(highest).ceil().max(low + 1.0) as i32)
                .map(|decade| 10f64.powi(decade))
                .collect()
        } else {
            let top = if unit == Unit::Fraction {
                highest.max(0.001)
            } else {
                2.0 * (highest.max(1.0) / 2.0).ceil()
            };
            vec![0.0, top / 2.0, top]
        };
        let y_ticks = ticks.into_iter().map(|y| (y, words::value(y, unit))).collect();
        Self::draw(title, lines, [x_ticks, y_ticks], scale, steps)
    }

    /// Ratios on a log scale, with a line at 1 and at `mark` to either side. What lies beyond the dots that have a note is
    /// drawn at the edge.
    pub fn ratios(title: &str, lines: Vec<Line>, x_ticks: Vec<(f64, String)>, mark: f64) -> Self {
        let dots = lines.iter().flat_map(|line| &line.dots).filter(|dot| !dot.note.is_empty());
        let reach = mark.powi(3);
        let (lowest, highest) =
            dots.fold((1.0 / reach, reach), |(low, high), dot| (dot.y.min(low), dot.y.max(high)));
        let has_room = mark.ln() * 14.0 > (highest / lowest).ln();
        let marks = if has_room { vec![1.0 / mark, 1.0, mark] } else { vec![1.0] };
        let ticks = [lowest].into_iter().chain(marks).chain([highest]);
        let mut y_ticks: Vec<(f64, String)> = ticks.map(|y| (y, words::ratio(y))).collect();
        // The edge may be too near to 1 for a label of its own.
        for (y, label) in &mut y_ticks {
            if *y != 1.0 && y.ln().abs() * 14.0 < (highest / lowest).ln() {
                label.clear();
            }
        }
        Self::draw(title, lines, [x_ticks, y_ticks], |y| y.clamp(lowest, highest).ln(), &[])
    }

    /// The first and the last of the ticks for y are its ends.
    fn draw(
        title: &str,
        mut lines: Vec<Line>,
        [x_ticks, y_ticks]: [Vec<(f64, String)>; 2],
        scale: impl Fn(f64) -> f64,
        steps: &[f64],
    ) -> Self {
        let xs = lines.iter().flat_map(|line| &line.dots).map(|dot| dot.x);
        let widest = xs.chain(x_ticks.iter().map(|tick| tick.0)).fold(0.0, f64::max);
        let place = |share: f64, (from, to): (f64, f64)| ((from + share * (to - from)) * 10.0).round() / 10.0;
        let bottom = scale(y_ticks[0].0);
        let top = scale(y_ticks[y_ticks.len() - 1].0);
        let y_of = |y: f64| place((scale(y) - bottom) / (top - bottom), Y);
        let x_of = |x: f64| place(if widest > 0.0 { x / widest } else { 0.5 }, X);
        for line in &mut lines {
            line.name = one_line(&line.name);
            for dot in &mut line.dots {
                (dot.x, dot.y, dot.note) = (x_of(dot.x), y_of(dot.y), one_line(&dot.note));
                dot.bar = dot.bar.map(|(low, high)| (y_of(low), y_of(high)));
            }
        }
        Self {
            title: one_line(title),
            x_ticks: x_ticks.into_iter().map(|(x, label)| (x_of(x), one_line(&label))).collect(),
            y_ticks: y_ticks.into_iter().map(|(y, label)| (y_of(y), label)).collect(),
            steps: steps.iter().map(|&x| x_of(x)).collect(),
            lines,
        }
    }

    /// Latency by percentile, with each tenfold step into the tail as wide as the last. Each curve has a name,
    /// a colour, and seconds at shares.
    pub fn percentiles<'a>(
        title: &str,
        curves: impl Iterator<Item = (String, usize, &'a [(f64, f64)])>,
    ) -> Self {
        let nines = |share: f64| -(1.0 - share).max(1e-9).log10();
        let dots = |curve: &[(f64, f64)]| {
            curve.iter().map(|&(share, y)| Dot { x: nines(share), y, ..Dot::default() }).collect()
        };
        let lines: Vec<Line> = curves
            .filter(|curve| !curve.2.is_empty())
            .map(|(name, colour, curve)| Line { name, colour, dots: dots(curve) })
            .collect();
        let furthest = lines.iter().flat_map(|line| &line.dots).map(|dot| dot.x).fold(1.0, f64::max);
        let ticks = ["50", "90", "99", "99.9", "99.99", "99.999"]
            .map(|percent| (nines(percent.parse::<f64>().unwrap_or(0.0) / 100.0), format!("p{percent}")));
        Self::new(
            title,
            Unit::Seconds,
            lines,
            ticks.into_iter().filter(|tick| tick.0 <= furthest + 1e-6).collect(),
            &[],
        )
    }
}
