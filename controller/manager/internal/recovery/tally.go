package recovery

import (
	"time"

	"golang.org/x/time/rate"
)

// A pod gets an Event each time that its device is lost, as when it is unplugged, and each time that it returns. The node reports only a
// count of losses and whether the device is gone now. A tally turns those into the Events that are still owed.

// A holder is told of lossBurst losses in a row, and then of one in each lossInterval.
const (
	lossBurst    = 10
	lossInterval = time.Minute
)

// tally has the numbers of the last loss and the last return that a holder has been told of. budget limits the rate of its Events.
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

// catchUp returns the changes to tell of now, and when to ask again if some must wait. For example, if loss 1 has been told of, and the
// node now reports 2 losses and a device that is gone, the changes are the return after loss 1, and loss 2.
func (t *tally) catchUp(losses int64, gone bool, now time.Time) (changes []change, recheck time.Time) {
	if losses < t.lost { // The node's count has started again.
		t.lost, t.returned = losses, losses
	}
	for {
		// Two things show that the device came back after loss t.lost: it has been lost again since, or it is here now.
		cameBack := t.lost < losses || !gone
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
		// If the budget does not cover all the remaining losses, skip the oldest. affordable is how many it covers after this one.
		affordable := int64(t.budget.TokensAt(now))
		t.lost = max(t.lost+1, losses-affordable)
		changes = append(changes, change{loss: t.lost})
	}
}
