//! The keys under `environment`: conditions that hold from the first phase to the last.

use std::{fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Time, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Environment {
    /// A named set of the other keys, which override it.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Option<Profile>,
    /// The round trip between etcd's members.
    #[serde(skip_serializing_if = "is_default")]
    pub peer_rtt: Option<Spread>,
    /// The round trip between the client and the load balancer.
    #[serde(skip_serializing_if = "is_default")]
    pub client_rtt: Option<Spread>,
    /// The time that each of etcd's disk syncs takes.
    #[serde(skip_serializing_if = "is_default")]
    pub fsync: Option<Spread>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Profile {
    SameZone,
    MultiZone,
    MultiRegion,
    SlowDisk,
}

impl Environment {
    /// Fills the keys that are not given from the profile. `docs/environment.md` has the figures' sources.
    pub fn apply_profile(&mut self) {
        let (peer_rtt, fsync) = match self.profile {
            None => return,
            Some(Profile::SameZone) => (250, 1000),
            Some(Profile::MultiZone) => (2000, 1000),
            Some(Profile::MultiRegion) => (50_000, 1000),
            Some(Profile::SlowDisk) => (250, 10_000),
        };
        self.peer_rtt.get_or_insert(Spread::fixed(Time::micros(peer_rtt)));
        self.fsync.get_or_insert(Spread::fixed(Time::micros(fsync)));
    }
}

/// A time that is fixed, or log-normal with the given median and 99th percentile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spread {
    pub p50: Time,
    pub p99: Time,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Percentiles {
    p50: Time,
    p99: Time,
}

impl Spread {
    /// The standard normal distribution's 99th percentile.
    pub const Z99: f64 = 2.326_347_874;

    pub fn fixed(time: Time) -> Self {
        Self { p50: time, p99: time }
    }

    pub fn is_fixed(self) -> bool {
        self.p50 == self.p99
    }

    /// The time that lies `z` standard deviations above the median.
    pub fn at(self, z: f64) -> Duration {
        if self.is_fixed() {
            return self.p50.0;
        }
        self.p50.0.mul_f64(self.p99.0.div_duration_f64(self.p50.0).powf(z / Self::Z99))
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_fixed() { self.p50.fmt(f) } else { write!(f, "{{p50: {}, p99: {}}}", self.p50, self.p99) }
    }
}

impl Serialize for Spread {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { p50, p99 } = *self;
        if self.is_fixed() {
            p50.serialize(serializer)
        } else {
            Percentiles { p50, p99 }.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Spread {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> de::Visitor<'de> for Either {
            type Value = Spread;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a duration, or {p50: 2ms, p99: 20ms}")
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Spread, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Spread, E> {
                text.parse().map(Spread::fixed).map_err(E::custom)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Spread, A::Error> {
                let Percentiles { p50, p99 } =
                    Percentiles::deserialize(de::value::MapAccessDeserializer::new(map))?;
                if p99 < p50 || p99.0 > p50.0 * 1000 {
                    return Err(de::Error::custom("`p99` must be from 1 to 1000 times `p50`"));
                }
                Ok(Spread { p50, p99 })
            }
        }
        deserializer.deserialize_any(Either)
    }
}

impl JsonSchema for Spread {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Spread".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let forms = [generator.subschema_for::<Time>(), generator.subschema_for::<Percentiles>()];
        schemars::json_schema!({"anyOf": forms})
    }
}
