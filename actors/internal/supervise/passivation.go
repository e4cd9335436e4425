package supervise

// rest takes a coordinator's word that it has no work, unless a message has crossed that.
func (s *shard) rest(msg atRest) {
	r := s.residents[msg.session]
	if r == nil || r.order != nil || r.sent != msg.seen {
		return
	}
	if msg.empty {
		s.dismiss(r, passivate{})
		return
	}
	if r.rest == nil {
		r.restSince = s.host.Clock.Now()
		r.rest = s.resting.PushBack(r)
	}
}

func (s *shard) endRest(r *resident) {
	if r.rest != nil {
		s.resting.Remove(r.rest)
		r.rest = nil
	}
}

// evict passivates the sessions that have rested long enough or must make room, and sets
// a timer for the next one.
func (s *shard) evict() {
	draining := len(s.drains) > 0 || s.host.closed()
	for s.resting.Len() > 0 {
		oldest := s.resting.Front().Value.(*resident)
		crowded := len(s.residents)-s.leaving > s.capacity
		if !draining && !crowded {
			if s.stopTimer != nil {
				return
			}
			rested := s.host.Clock.Now().Sub(oldest.restSince)
			if left := s.host.Config.Lifecycle.PassivateAfter - rested; left > 0 {
				s.stopTimer = s.host.sendAfter(left, s.actor.Self(), restOver{})
				return
			}
		}
		s.dismiss(oldest, passivate{})
	}
	if draining {
		s.cancelTimer()
	}
}

func (s *shard) cancelTimer() {
	if s.stopTimer != nil {
		s.stopTimer()
		s.stopTimer = nil
	}
}

func (s *shard) dismiss(r *resident, order passivate) {
	s.endRest(r)
	r.order = &order
	s.leaving++
	s.actor.Send(r.pid, order)
}
