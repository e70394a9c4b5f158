//! One suite for both shapers. It measures with sockets of its own, not with the harness's probes.
//!
//! A busy host only ever makes a packet later, so lower bounds are tight and upper bounds generous.

mod bench;
mod cases;
mod connections;

use cases::*;
use connections::*;

macro_rules! suite {
    ($($case:ident),* $(,)?) => {
        mod userspace {
            $(#[test]
            fn $case() {
                crate::bench::run(concat!("userspace::", stringify!($case)), crate::$case);
            })*
        }
        mod netem {
            $(#[test]
            #[ignore = "needs a kernel with netem: `make test-netem` runs it, in a guest where this host has none"]
            fn $case() {
                crate::bench::run(concat!("netem::", stringify!($case)), crate::$case);
            })*
        }
    };
}

suite! {
    the_delay_asked_is_the_delay_measured,
    only_the_matching_destination_port_and_direction_are_shaped,
    only_packets_above_a_size_are_shaped_and_other_rules_add_to_that,
    overlapping_faults_add_up_and_heal_alone,
    routes_that_share_a_lane_part_and_join_again,
    an_address_that_moves_meets_its_holders_rules,
    a_partition_is_silent_and_heals,
    changing_rules_loses_no_packet,
    the_harness_confirms_what_is_there,
    loss_and_duplication_have_their_chances,
    corrupted_packets_never_reach_the_program,
    loss_is_loss_of_single_packets,
    reordered_packets_skip_the_delay,
    jitter_follows_its_distribution,
    a_spread_has_its_percentiles,
    the_rate_limits_throughput,
    a_change_leaves_nothing_of_the_old_effect,
    a_machine_that_is_off_is_silent_and_then_knows_no_connection,
    dropped_connections_are_silent_or_reset_and_new_ones_work,
}
