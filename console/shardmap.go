package console

import (
	"math"
	"time"
)

// maxCells bounds what a browser draws, however many nodes there are.
const maxCells = 4000

// mapReply has a row for each of Nodes, and one after them for shards with no node.
type mapReply struct {
	Nodes []nodeLoad `json:"nodes"`
	// Total counts the shards that match. Those in [From, To) are shown, PerColumn to a column.
	Total     int                   `json:"total"`
	From      int                   `json:"from"`
	To        int                   `json:"to"`
	PerColumn int                   `json:"perColumn"`
	Columns   []mapColumn           `json:"columns"`
	Looks     map[displayStatus]int `json:"looks"`
	Events    []event               `json:"events"`
}

// mapColumn is named after its first shard.
type mapColumn struct {
	Job       string    `json:"job"`
	Shard     int       `json:"shard"`
	Queue     bool      `json:"queue,omitempty"`
	Broadcast bool      `json:"broadcast,omitempty"`
	Cells     []mapCell `json:"cells"`
}

// mapCell is a column's shards on one node, with the worst Look among them.
type mapCell struct {
	Row    int           `json:"row"`
	Shards int           `json:"shards"`
	Look   displayStatus `json:"look"`
	Moved  bool          `json:"moved,omitempty"`
}

func (s *server) shardMap(c *call) (mapReply, error) {
	name, matches := c.text("job"), c.search()
	from, to := c.number("from", 0, 0, math.MaxInt32), c.number("to", math.MaxInt32, 0, math.MaxInt32)
	columns := c.number("columns", 200, 1, maxLimit)
	if c.err != nil {
		return mapReply{}, c.err
	}
	v, err := s.clusterView(c)
	if err != nil {
		return mapReply{}, err
	}
	var jobs []*viewedJob
	for i := range v.jobs {
		if j := &v.jobs[i]; (name == "" || name == j.Spec.Name) && matches(j.text) {
			jobs = append(jobs, j)
		}
	}
	return v.draw(jobs, from, to, columns), nil
}

// draw numbers the jobs' shards in one sequence, and groups those in [from, to) into at most the
// given number of columns.
func (v *clusterView) draw(jobs []*viewedJob, from, to, columns int) mapReply {
	m := mapReply{Nodes: v.nodes, Columns: []mapColumn{}, Looks: map[displayStatus]int{}, Events: pageOf(pageRange{0, maxEvents}, v.events)}
	for _, j := range jobs {
		m.Total += len(j.Shards)
	}
	m.To = min(to, m.Total)
	m.From = min(from, m.To)
	if shown := m.To - m.From; shown > columns {
		columns = min(columns, max(maxCells/(len(v.nodes)+1), 10))
	}
	m.PerColumn = max((m.To-m.From+columns-1)/columns, 1)

	rows := map[string]int{}
	for row, n := range v.nodes {
		if n.Lease != "" {
			rows[n.Lease] = row
		}
	}
	place := -m.From
	for _, j := range jobs {
		for i := range j.Shards {
			if shard := &j.Shards[i]; place >= 0 && place < m.To-m.From {
				if place%m.PerColumn == 0 {
					m.Columns = append(m.Columns, mapColumn{Job: j.Spec.Name, Shard: shard.Shard, Queue: j.Queue, Broadcast: j.Spec.Broadcast})
				}
				row, owned := rows[shard.Lease]
				if !owned {
					row = len(v.nodes)
				}
				shown := displayStatusOf(shard)
				m.Looks[shown]++
				m.Columns[len(m.Columns)-1].add(row, shown, recently(j.owners[i].moved, v.at))
			}
			place++
		}
	}
	return m
}

func recently(moved, now time.Time) bool { return !moved.IsZero() && now.Sub(moved) < movedFor }

func (c *mapColumn) add(row int, shown displayStatus, moved bool) {
	for i := range c.Cells {
		if cell := &c.Cells[i]; cell.Row == row {
			cell.Shards, cell.Moved = cell.Shards+1, cell.Moved || moved
			if shown.severity() > cell.Look.severity() {
				cell.Look = shown
			}
			return
		}
	}
	c.Cells = append(c.Cells, mapCell{row, 1, shown, moved})
}
