package loop

import (
	"container/list"
	"sync"
)

// maxOvertaking is how many urgent keys in a row may go ahead of one that can wait. Without a limit, objects that keep changing
// or failing would hold up a pass over all objects for ever.
const maxOvertaking = 4

// lanes orders a work queue in two lanes. The urgent lane has the keys of objects that have just changed, and the lane behind it has keys
// that can wait, such as those of a resync. controller-runtime's priority queue does much the same, but links every Kubernetes API group.
//
// lanes implements client-go's workqueue.Queue, whose Push takes no priority. So a caller announces the priority with expect, and then adds
// the key to the work queue, which calls Push or Touch.
type lanes[K comparable] struct {
	mu             sync.Mutex
	urgent, behind list.List
	// places maps each key in the behind lane to its element.
	places map[K]*list.Element
	// canWait has an entry for each key that is about to be queued. It is true if every caller that added the key allowed it to wait.
	canWait map[K]bool
	// overtaking counts the urgent keys that have gone ahead of the first one that is behind.
	overtaking int
}

func newLanes[K comparable]() *lanes[K] {
	return &lanes[K]{places: map[K]*list.Element{}, canWait: map[K]bool{}}
}

// expect notes whether a key that is about to be added can wait. A key that is added without this call, as on a retry, is urgent.
func (l *lanes[K]) expect(key K, canWait bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, expected := l.canWait[key]; !expected || !canWait { // A key that is announced as urgent stays urgent.
		l.canWait[key] = canWait
	}
}

// Push queues a key that is not queued.
func (l *lanes[K]) Push(key K) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.canWait[key] {
		l.places[key] = l.behind.PushBack(key)
	} else {
		l.urgent.PushBack(key)
	}
	delete(l.canWait, key)
}

// Touch is called when a queued key is added again. It moves the key to the urgent lane, unless the key can still wait.
func (l *lanes[K]) Touch(key K) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if place := l.places[key]; place != nil && !l.canWait[key] {
		l.urgent.PushBack(l.behind.Remove(place))
		delete(l.places, key)
	}
	delete(l.canWait, key)
}

// Len returns how many keys are queued.
func (l *lanes[K]) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.urgent.Len() + l.behind.Len()
}

// Pop takes the next key. There must be one.
func (l *lanes[K]) Pop() K {
	l.mu.Lock()
	defer l.mu.Unlock()
	lane := l.nextLane()
	key := lane.Remove(lane.Front()).(K)
	delete(l.places, key)
	return key
}

func (l *lanes[K]) nextLane() *list.List {
	if l.behind.Len() == 0 {
		return &l.urgent
	}
	if l.urgent.Len() > 0 && l.overtaking < maxOvertaking {
		l.overtaking++
		return &l.urgent
	}
	l.overtaking = 0
	return &l.behind
}
