package session

// UsageKey is one of the things by which a report on usage can be grouped.
type UsageKey string

// The keys of a report on usage.
const (
	ByDay   UsageKey = "day"
	ByUser  UsageKey = "user"
	ByModel UsageKey = "model"
)

// UsageQuery selects and groups usage. The zero value gives the last 30 days, by every key.
type UsageQuery struct {
	// From and To are the first and the last day, as dates in UTC such as "2006-01-02". To
	// defaults to today, and From to 29 days before To.
	From, To string
	// User is a user's name or id. Model is "provider/name", or a provider's id for all its models.
	User, Model string
	// Group has the keys that tell rows apart, in the order by which the rows are sorted.
	Group []UsageKey
}

// UsageReport is what models have been used for on the days From to To.
type UsageReport struct {
	From  string     `json:"from"`
	To    string     `json:"to"`
	Group []UsageKey `json:"group"`
	Rows  []UsageRow `json:"rows"`
	Total UsageSum   `json:"total"`
}

// UsageRow is the usage of one group. It has only the keys that the report is grouped by.
type UsageRow struct {
	Day string `json:"day,omitempty"`
	// User is a user's id: the name, or "name~2" and so on for its later holders.
	User  string `json:"user,omitempty"`
	Model string `json:"model,omitempty"`
	UsageSum
}

// Key returns the row's day, user or model.
func (r UsageRow) Key(by UsageKey) string {
	switch by {
	case ByDay:
		return r.Day
	case ByUser:
		return r.User
	}
	return r.Model
}

// UsageSum adds up model calls. No token is counted in two fields.
type UsageSum struct {
	// Cost is in US dollars.
	Cost       float64 `json:"cost"`
	Input      int64   `json:"input"`
	Output     int64   `json:"output"`
	Reasoning  int64   `json:"reasoning"`
	CacheRead  int64   `json:"cacheRead"`
	CacheWrite int64   `json:"cacheWrite"`
	// Steps counts replies and summaries, and Unused the calls that were paid for and then
	// failed or were interrupted.
	Steps  int64 `json:"steps"`
	Unused int64 `json:"unused"`
}

// Standing is where a user stands against their limits.
type Standing struct {
	// User is the user's id.
	User  string  `json:"user"`
	Day   Account `json:"day"`
	Month Account `json:"month"`
	// Disk is nil if the user has no limit on it, unless it was asked for.
	Disk *Disk `json:"disk,omitempty"`
}

// Disk is the room that a user's work takes on all nodes, in bytes.
type Disk struct {
	// Limit is zero if there is none.
	Limit int64 `json:"limit"`
	// Checkouts are those of managed workspaces, with their ignored files.
	Checkouts   int64 `json:"checkouts"`
	Checkpoints int64 `json:"checkpoints"`
	// Homes are the private homes and temporary folders of commands.
	Homes   int64 `json:"homes"`
	Outputs int64 `json:"outputs"`
	// Sessions is an estimate of the transcripts, before they are compressed.
	Sessions int64 `json:"sessions"`
}

// Used returns the sum of the parts.
func (d Disk) Used() int64 { return d.Checkouts + d.Checkpoints + d.Homes + d.Outputs + d.Sessions }

// Full reports whether the user is past their limit.
func (d Disk) Full() bool { return d.Limit > 0 && d.Used() > d.Limit }
