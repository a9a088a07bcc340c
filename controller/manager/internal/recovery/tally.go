package recovery

import (
	"time"

	"golang.org/x/time/rate"
)

// A holder is told of lossBurst losses in a row, and then of one in each lossInterval.
const (
	lossBurst    = 10
	lossInterval = time.Minute
)

// tally counts the losses and returns of its device that a holder has been told of.
type tally struct {
	lost, returned int64
	budget         *rate.Limiter
}

func newTally() tally { return tally{budget: rate.NewLimiter(rate.Every(lossInterval), lossBurst)} }

// change is a loss, or the return after it.
type change struct {
	// loss numbers the holder's losses from 1.
	loss     int64
	returned bool
}

// catchUp returns the changes to tell of now, and when to ask again if some must wait. Where it has to skip losses, it keeps the latest.
func (t *tally) catchUp(losses int64, gone bool, now time.Time) (changes []change, recheck time.Time) {
	if losses < t.lost { // The node's count has started again.
		t.lost, t.returned = losses, losses
	}
	for {
		cameBack := t.lost < losses || !gone // after the last loss that was told of
		if t.returned < t.lost && cameBack {
			t.returned = t.lost
			changes = append(changes, change{loss: t.lost, returned: true})
		}
		if t.lost == losses {
			return changes, time.Time{}
		}
		if !t.budget.AllowN(now, 1) {
			return changes, now.Add(lossInterval)
		}
		affordable := int64(t.budget.TokensAt(now)) // besides this one
		t.lost = max(t.lost+1, losses-affordable)
		changes = append(changes, change{loss: t.lost})
	}
}
