//! The planner and the ranking, on a made-up program whose true gains are known.

use rocsys_causal::{
    Active, Code, Experiment, Planner, Progress, Ranking, Run, Sampled, Selection,
};
use rocsys_config::Settings;

/// Each with its load, and the most that it can gain.
const FUNCTIONS: [(&str, f64, f64); 5] = [
    ("idle", 1.0, 0.0),
    ("slow", 1.0, 37.5),
    ("near", 0.6, 20.0),
    ("nearer", 0.6, 21.0),
    ("tiny", 0.01, 0.5),
];

fn experiment(name: &str, virtual_speedup: u8, cost: f64) -> Experiment {
    let selection = Selection {
        symbol_address: 1,
        info: Code { dfunc: name.into(), ..Code::default() },
        address: 1,
    };
    let progress_points = vec![Progress { name: "step".into(), delta: 10, ..Progress::default() }];
    Experiment {
        virtual_speedup,
        duration: (1e8 * cost) as u64,
        selection,
        progress_points,
        ..Experiment::default()
    }
}

/// The machine slows down by half over the run, and has noise of a few percent.
fn simulate(seed: u64, turns: u64, speedups: &str) -> Run {
    let mut settings = Settings::default();
    settings.causal.random_seed = seed;
    settings.set("causal_fixed_speedup", speedups).unwrap();
    let (mut planner, mut run, mut noise) =
        (Planner::new(&settings), Run::default(), fastrand::Rng::with_seed(seed));
    let active = FUNCTIONS.map(|(name, load, _)| Active { name: name.into(), load });
    for turn in 0..turns {
        let (place, speedup) =
            planner.choose(turn, &active, Ranking::of([&run]).points.first()).unwrap();
        let (name, load, most) = FUNCTIONS[place];
        let machine = (1.0 + 0.5 * turn as f64 / turns as f64) * (0.97 + 0.06 * noise.f64());
        run.experiments.push(experiment(
            name,
            speedup,
            machine * (1.0 - (load * f64::from(speedup)).min(most) / 100.0),
        ));
    }
    run
}

#[test]
fn intervals_hold_the_truth_and_experiments_go_where_ranks_are_open() {
    let (mut held, mut all, mut close, mut clear) = (0, 0, 0, 0);
    for seed in 1..=20 {
        let ranking = Ranking::of([&simulate(seed, 150, "")]);
        let goal = &ranking.points[0];
        assert_eq!((goal.speedup, goal.candidates[0].name.as_str()), (50, "slow"));
        let at = |name| *goal.candidates.iter().find(|it| it.name == name).unwrap().at(50).unwrap();
        (close, clear) = (close + at("near").experiments, clear + at("slow").experiments);
        for (estimate, most) in FUNCTIONS[..4].iter().map(|it| (at(it.0), it.2)) {
            (held, all) = (
                held + u32::from((estimate.gain - most).abs() <= estimate.error.unwrap()),
                all + 1,
            );
        }
    }
    assert!(held * 100 >= all * 85, "{held} of {all}");
    assert!(close > clear * 3 / 2, "{close} and {clear}");
}

#[test]
fn fixed_speedups_are_the_only_ones_and_need_a_baseline() {
    let run = simulate(1, 30, "10,30");
    assert!(run.experiments.iter().all(|it| [10, 30].contains(&it.virtual_speedup)));
    assert!(Ranking::of([&run]).to_string().contains("add a run with --speedups 0"));
}

#[test]
fn whole_runs_share_the_baselines_of_their_command_and_build() {
    let whole = |speedup, cost, command: &str, build: &str| Run {
        experiments: vec![experiment("a\x1b<b>", speedup, cost)],
        command: vec![command.into()],
        builds: [("app".into(), build.into())].into(),
        ..Run::default()
    };
    let mut runs = vec![whole(0, 9.0, "app", "old"), whole(0, 5.0, "larger", "new")];
    runs.extend(
        [(0, 0.99), (0, 1.01), (20, 0.8), (20, 0.81)]
            .map(|(speedup, cost)| whole(speedup, cost, "app", "new")),
    );
    assert!(Ranking::of(&runs).to_string().contains("not enough data"));
    runs.push(whole(20, 0.79, "app", "new"));
    let ranking = Ranking::of(&runs);
    let estimate = ranking.points[0].candidates[0].curve[0];
    // Student's 4.303 for two degrees of freedom, times the root of 1/3 + 1.
    assert_eq!(
        [estimate.gain, estimate.error.unwrap()].map(|it| (100.0 * it).round()),
        [2000.0, 497.0]
    );
    assert_eq!(ranking.outdated_runs, 2);
    assert!(
        ranking.to_string().contains(r"a\u{1b}<b>")
            && ranking.curves().unwrap().contains("&lt;b&gt;")
    );
}

#[test]
fn a_gain_in_one_phase_counts_for_that_share_of_the_run() {
    let mut experiments = vec![experiment("early", 0, 1.0)];
    experiments.extend(vec![
        Experiment {
            selected: 100,
            all_samples: 100,
            ..experiment("early", 50, 0.5)
        };
        3
    ]);
    let sampled = |location: &str, count| Sampled {
        location: location.into(),
        count,
        in_experiments: count,
        ..Sampled::default()
    };
    let run = Run {
        experiments,
        samples: vec![sampled("early", 400), sampled("late", 1200)],
        ..Run::default()
    };
    let of_another_scope = Run { samples: vec![sampled("other", 9000)], ..Run::default() };
    assert_eq!(Ranking::of([&run, &of_another_scope]).points[0].candidates[0].curve[0].gain, 12.5);
}
