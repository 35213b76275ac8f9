package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/stateengine/stream"
)

// A member that dies is replaced once its session has run out. Brokers allow 6 seconds at the least.
const (
	sessionTimeout = 7 * time.Second
	heartbeat      = time.Second
	// rebalanceTimeout is the longest that the group waits for a member. It outlasts the default Grace of a stop.
	rebalanceTimeout = 25 * time.Second
)

// Sharding implements stream.Coordinator. It also finds that the topics exist.
func (s *Source[E]) Sharding(ctx context.Context) (stream.Sharding, error) {
	names, err := s.sortedTopics()
	if err != nil {
		return stream.Sharding{}, err
	}
	client, err := s.Cluster.connect(nil)
	if err != nil {
		return stream.Sharding{}, err
	}
	defer client.close()
	topics, err := client.describeFully(ctx, names, topic.exists)
	if err != nil {
		return stream.Sharding{}, err
	}
	count := len(topics[0].leaders)
	for _, t := range topics {
		if !t.exists() {
			return stream.Sharding{}, errNoTopic(t.name)
		} else if s.Group != "" && len(t.leaders) != count {
			return stream.Sharding{}, errGrown(t, count)
		}
	}
	if s.Group == "" {
		return stream.Sharding{}, nil
	}
	partitioner := s.Partitioner
	if partitioner == nil {
		partitioner = kgo.StickyKeyPartitioner(nil)
	}
	// A partitioner need not be safe for concurrent use.
	partitioners := sync.Pool{New: func() any { return partitioner.ForTopic(names[0]) }}
	return stream.Sharding{Count: count, Of: func(key []byte) int {
		p, _ := partitioners.Get().(kgo.TopicPartitioner)
		defer partitioners.Put(p)
		return p.Partition(&kgo.Record{Topic: names[0], Key: append([]byte{}, key...)}, count)
	}}, nil
}

// Coordinate implements stream.Coordinator. The group divides the partitions of the first topic,
// and each stands for its shard. The member fetches none of them: the shards' readers do.
func (s *Source[E]) Coordinate(ctx context.Context, session stream.Session, sharding stream.Sharding, run func(context.Context, int, stream.Source[E]) error) error {
	topics, err := s.sortedTopics()
	if err != nil {
		return err
	}
	client, err := s.Cluster.connect(nil)
	if err != nil {
		return err
	}
	defer client.close()
	client.answered.Store(true) // for Sharding
	all := share[E]{source: s, topics: topics, client: client, group: s.groupName(session), shards: int32(sharding.Count)}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	m := &membership{ctx: ctx, fail: fail, running: map[int32]*runningShard{}}
	m.run = func(ctx context.Context, member *kgo.Client, shard int32) error {
		one := all
		one.member, one.shard = member, shard
		session.Logger.Info("the consumer group has given this process work", "group", all.group, "shard", shard)
		return run(ctx, int(shard), &one)
	}
	member, err := s.Cluster.connect(
		[]kgo.Opt{kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeat), kgo.RebalanceTimeout(rebalanceTimeout), kgo.MaxConcurrentFetches(0)},
		kgo.ConsumerGroup(all.group), kgo.ConsumeTopics(topics[0]), kgo.DisableAutoCommit(),
		kgo.Balancers(shardBalancer{kgo.CooperativeStickyBalancer(), max(all.shards, 1)}),
		kgo.OnPartitionsAssigned(m.start), kgo.OnPartitionsRevoked(m.stop), kgo.OnPartitionsLost(m.stop),
	)
	if err != nil {
		return err
	}
	defer member.close()
	member.PauseFetchTopics(topics[0])
	member.answered = client.answered
	session.Logger.Info("joining a consumer group, and waiting until it gives this process work", "group", all.group)
	m.watch(member, all.group, session)

	// A member that leaves is replaced at once.
	m.stopAll()
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = member.LeaveGroupContext(leaving) // or its session runs out
	return m.result()
}

// A membership runs the shards that a group has given to this process.
type membership struct {
	ctx  context.Context // of them all
	fail context.CancelCauseFunc
	run  func(ctx context.Context, member *kgo.Client, shard int32) error

	mu      sync.Mutex
	running map[int32]*runningShard
	err     error
}

type runningShard struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (m *membership) start(_ context.Context, member *kgo.Client, assigned map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, shards := range assigned {
		for _, shard := range shards {
			if m.running[shard] != nil || m.ctx.Err() != nil {
				continue
			}
			ctx, cancel := context.WithCancel(m.ctx)
			r := &runningShard{cancel, make(chan struct{})}
			m.running[shard] = r
			go func() {
				defer close(r.done)
				m.end(m.run(ctx, member, shard))
			}()
		}
	}
}

// end stops every shard if err is an error, and keeps the first.
func (m *membership) end(err error) {
	if err == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err == nil {
		m.err = err
	}
	m.fail(err)
}

func (m *membership) result() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

// stop returns once the shards have finished their batches, and only then does the group move them.
func (m *membership) stop(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
	for _, shards := range revoked {
		m.stopEach(func(shard int32) bool { return slices.Contains(shards, shard) })
	}
}

func (m *membership) stopAll() { m.stopEach(func(int32) bool { return true }) }

func (m *membership) stopEach(chosen func(shard int32) bool) {
	m.mu.Lock()
	stopping := maps.Clone(m.running)
	m.mu.Unlock()
	maps.DeleteFunc(stopping, func(shard int32, _ *runningShard) bool { return !chosen(shard) })
	for _, r := range stopping {
		r.cancel()
	}
	for shard, r := range stopping {
		<-r.done
		m.mu.Lock()
		delete(m.running, shard)
		m.mu.Unlock()
	}
}

// watch hears of the group's faults until the membership ends. The client retries those that pass.
func (m *membership) watch(member *client, group string, session stream.Session) {
	for m.ctx.Err() == nil {
		for _, fault := range member.PollFetches(m.ctx).Errors() {
			if _, ofGroup := errors.AsType[*kgo.ErrGroupSession](fault.Err); !ofGroup || m.ctx.Err() != nil {
				continue
			}
			if err := member.failure(fmt.Errorf("group %s: %w", group, fault.Err)); errors.Is(err, stream.ErrUnavailable) {
				session.Logger.Warn("joining the consumer group again", "error", err)
			} else {
				m.end(err)
			}
		}
	}
}

// A shardBalancer gives out only so many partitions. A whole job has one, which stays with its
// process for as long as that lives.
type shardBalancer struct {
	kgo.GroupBalancer
	shards int32
}

// ProtocolName keeps out of the group any consumer that would divide it otherwise.
func (b shardBalancer) ProtocolName() string { return fmt.Sprintf("holdfast-%d-shards", b.shards) }

func (b shardBalancer) MemberBalancer(members []kmsg.JoinGroupResponseMember) (kgo.GroupMemberBalancer, map[string]struct{}, error) {
	balancer, err := kgo.NewConsumerBalancer(b, members)
	if err != nil {
		return nil, nil, err
	}
	return balancer, balancer.MemberTopics(), nil
}

func (b shardBalancer) Balance(members *kgo.ConsumerBalancer, topics map[string]int32) kgo.IntoSyncAssignment {
	counts := map[string]int32{}
	for topic := range topics {
		counts[topic] = b.shards
	}
	sticky, _ := b.GroupBalancer.(kgo.ConsumerBalancerBalance)
	return sticky.Balance(members, counts)
}
