//! What the faults in force do to programs' requests. Faults put rules here, and the relays ask, from their threads.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::{mpsc, oneshot, watch};

use crate::{
    history::ApiCall,
    scenario::{Aim, Held},
};

#[derive(Default)]
pub struct Aims {
    state: Mutex<State>,
    /// Changes when a rule is lifted.
    lifted: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    rules: Vec<Rule>,
    issued: u64,
    expired: Vec<Expired>,
}

struct Rule {
    id: u64,
    aim: Aim,
    effect: Effect,
    hits: mpsc::UnboundedSender<Hit>,
}

pub enum Effect {
    /// Stops one request, after letting so many pass.
    Catch {
        held: Held,
        after: u32,
    },
    Fail {
        status: u16,
        is_applied: bool,
        share: f64,
        left: u32,
        random: fastrand::Rng,
    },
    /// With `expire`, what it has withheld is lost.
    Hold {
        expire: bool,
        withheld: Vec<Expired>,
    },
    /// Sends cached lists to the apiserver at this address, and after the first of them the watches too.
    Divert {
        to: SocketAddr,
        has_listed: bool,
    },
}

/// No watch of the program's on this resource can go on from before this version.
pub struct Expired {
    program: String,
    resource: (String, String),
    version: u64,
}

/// A request of a program's, as a relay tells of it.
#[derive(Clone)]
pub struct Asked {
    pub program: String,
    pub call: ApiCall,
    /// With its selectors and no other parameter, ready for further ones.
    pub path: String,
}

/// A rule has acted.
pub struct Hit {
    pub asked: Asked,
    /// A request that was caught goes on when this is dropped.
    _release: oneshot::Sender<()>,
}

/// A rule that is in force until this is dropped.
pub struct Aimed {
    aims: Arc<Aims>,
    id: u64,
    hits: mpsc::UnboundedReceiver<Hit>,
}

impl Effect {
    pub fn hold(expire: bool) -> Self {
        Self::Hold { expire, withheld: Vec::new() }
    }
}

impl Expired {
    fn is_of(&self, Asked { program, call, .. }: &Asked) -> bool {
        self.program == *program && self.resource.0 == call.group && self.resource.1 == call.resource
    }
}

impl Rule {
    /// The receiver ends when the hit is dropped.
    fn hit(&self, asked: &Asked) -> oneshot::Receiver<()> {
        let (_release, released) = oneshot::channel();
        let _ = self.hits.send(Hit { asked: asked.clone(), _release });
        released
    }
}

impl State {
    fn rules_for(&mut self, asked: &Asked) -> impl Iterator<Item = &mut Rule> {
        self.rules.iter_mut().filter(|rule| rule.aim.program == asked.program && asked.call.is_in(&rule.aim))
    }
}

impl Aims {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(self: &Arc<Self>, aim: Aim, effect: Effect) -> Aimed {
        let (sender, hits) = mpsc::unbounded_channel();
        let mut state = self.state();
        state.issued += 1;
        let id = state.issued;
        state.rules.push(Rule { id, aim, effect, hits: sender });
        Aimed { aims: self.clone(), id, hits }
    }

    /// Waits for the faults that this request sets off, at this point of its way. True if there were any.
    pub async fn catch(&self, asked: &Asked, at: Held) -> bool {
        let mut catches = Vec::new();
        for rule in self.state().rules_for(asked) {
            if let Effect::Catch { held, after } = &mut rule.effect
                && *held == at
            {
                let is_the_one = *after == 0;
                *after = after.wrapping_sub(1);
                catches.extend(is_the_one.then(|| rule.hit(asked)));
            }
        }
        !futures_util::future::join_all(catches).await.is_empty()
    }

    /// The status with which it is to fail, before the apiserver has seen it or once it has taken effect.
    pub fn failure(&self, asked: &Asked, has_taken_effect: bool) -> Option<u16> {
        self.state().rules_for(asked).find_map(|rule| {
            let Effect::Fail { status, is_applied, share, left, random } = &mut rule.effect else {
                return None;
            };
            let status =
                (*is_applied == has_taken_effect && *left > 0 && random.f64() < *share).then_some(*status)?;
            *left -= 1;
            rule.hit(asked);
            Some(status)
        })
    }

    /// For a read that a cache may serve, the apiserver that is to serve it.
    pub fn diversion(&self, asked: &Asked) -> Option<SocketAddr> {
        self.state().rules_for(asked).find_map(|rule| {
            let Effect::Divert { to, has_listed } = &mut rule.effect else { return None };
            *has_listed |= asked.call.cached;
            let address = has_listed.then_some(*to)?;
            rule.hit(asked);
            Some(address)
        })
    }

    pub fn is_held(&self, watch: &Asked) -> bool {
        self.state().rules_for(watch).any(|rule| matches!(rule.effect, Effect::Hold { .. }))
    }

    /// Tells of a change that a watch has been kept from. True if it is lost for good.
    pub fn withhold(&self, watch: &Asked, version: u64) -> bool {
        let mut is_lost = false;
        for rule in self.state().rules_for(watch) {
            let Effect::Hold { expire, withheld } = &mut rule.effect else { continue };
            if *expire {
                is_lost = true;
                withheld.retain(|known| !known.is_of(watch) || known.version > version);
                let resource = (watch.call.group.clone(), watch.call.resource.clone());
                withheld.push(Expired { program: watch.program.clone(), resource, version });
            }
            rule.hit(watch);
        }
        is_lost
    }

    /// The oldest version from which this watch can go on.
    pub fn oldest_version(&self, watch: &Asked) -> u64 {
        let state = self.state();
        state.expired.iter().filter(|one| one.is_of(watch)).map(|one| one.version).max().unwrap_or(0)
    }

    pub fn liftings(&self) -> watch::Receiver<()> {
        self.lifted.subscribe()
    }
}

impl Aimed {
    pub async fn hit(&mut self) -> Hit {
        self.hits.recv().await.expect("its rule has the sender")
    }

    /// Ends it, and gives the hits that have not been taken.
    pub fn lift(mut self) -> Vec<Hit> {
        self.remove();
        std::iter::from_fn(|| self.hits.try_recv().ok()).collect()
    }

    fn remove(&self) {
        let mut state = self.aims.state();
        let Some(place) = state.rules.iter().position(|rule| rule.id == self.id) else { return };
        if let Effect::Hold { withheld, .. } = state.rules.remove(place).effect {
            state.expired.extend(withheld);
        }
        self.aims.lifted.send_replace(());
    }
}

impl Drop for Aimed {
    fn drop(&mut self) {
        self.remove();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn asked(program: &str, verb: &str) -> Asked {
        let call = ApiCall { verb: verb.into(), resource: "pods".into(), ..ApiCall::default() };
        Asked { program: program.into(), call, path: String::new() }
    }

    fn aim(verb: Option<&str>) -> Aim {
        Aim { program: "op".into(), verb: verb.map(Into::into), ..Aim::default() }
    }

    #[test]
    fn only_the_nth_request_that_is_aimed_at_is_caught_and_it_waits_for_its_hit() {
        let aims = Arc::<Aims>::default();
        let mut aimed = aims.add(aim(Some("create")), Effect::Catch { held: Held::Answer, after: 1 });
        let create = asked("op", "create");
        let passes = |asked: &Asked, at| aims.catch(asked, at).now_or_never() == Some(false);
        assert!(passes(&asked("other", "create"), Held::Answer) && passes(&asked("op", "get"), Held::Answer));
        assert!(passes(&create, Held::Request) && passes(&create, Held::Answer));
        let mut caught = Box::pin(aims.catch(&create, Held::Answer));
        assert_eq!((&mut caught).now_or_never(), None);
        assert!(passes(&create, Held::Answer));
        drop(aimed.hit().now_or_never().unwrap());
        assert_eq!(caught.now_or_never(), Some(true));
    }

    #[test]
    fn errors_keep_to_their_share_and_their_count() {
        let failed = |share, left| {
            let aims = Arc::<Aims>::default();
            let random = fastrand::Rng::with_seed(1);
            let aimed =
                aims.add(aim(None), Effect::Fail { status: 500, is_applied: false, share, left, random });
            assert_eq!(aims.failure(&asked("op", "create"), true), None);
            let failed = (0..1000).filter_map(|_| aims.failure(&asked("op", "get"), false)).count();
            assert_eq!(aimed.lift().len(), failed);
            assert_eq!(aims.failure(&asked("op", "get"), false), None);
            failed
        };
        assert_eq!(failed(1.0, 3), 3);
        assert!((200..300).contains(&failed(0.25, u32::MAX)));
    }

    #[test]
    fn a_watch_expires_only_when_the_hold_is_lifted() {
        for (expire, oldest) in [(true, 9), (false, 0)] {
            let aims = Arc::<Aims>::default();
            let aimed = aims.add(aim(None), Effect::hold(expire));
            let watch = asked("op", "watch");
            assert_eq!([aims.withhold(&watch, 9), aims.withhold(&watch, 7)], [expire; 2]);
            assert_eq!((aims.is_held(&watch), aims.oldest_version(&watch)), (true, 0));
            drop(aimed);
            assert_eq!((aims.is_held(&watch), aims.oldest_version(&watch)), (false, oldest));
            assert_eq!(aims.oldest_version(&asked("other", "watch")), 0);
        }
    }
}
