package lifecycle

import "github.com/troupe/troupe/actors/session"

// fixedBytes is the estimate for the ids, times and numbers of a message or a part.
const fixedBytes = 256

// InputBytes estimates the memory that an input takes, without its blobs.
func InputBytes(in session.Input) int {
	size := len(in.Text) + len(in.Description) + len(in.Metadata) + filesBytes(in.Files)
	for _, skill := range in.Skills {
		size += len(skill.Text)
	}
	return size
}

// MessageBytes estimates the memory that a message takes, without its blobs.
func MessageBytes(m session.Message) int {
	size := fixedBytes + InputBytes(m.Input)
	for _, p := range m.Parts {
		size += fixedBytes + len(p.Text) + len(p.Native) + len(p.Call.Arguments)
		if p.Result != nil {
			size += resultBytes(p.Result)
		}
	}
	return size
}

func resultBytes(r *session.Result) int {
	size := len(r.Metadata) + filesBytes(r.Files)
	for _, text := range r.Output {
		size += len(text)
	}
	return size
}

// StoredBytes estimates the room that an event takes in the journal, with its blobs.
func StoredBytes(data session.Data) int64 {
	size := fixedBytes
	var blobs []session.Blob
	switch d := data.(type) {
	case session.Admitted:
		size += InputBytes(d.Input)
		blobs = d.Input.Blobs()
	case session.Copied:
		size += MessageBytes(d.Message)
		blobs = d.Message.Blobs()
	case session.ToolSettled:
		size += resultBytes(&d.Result)
		blobs = session.Input{Files: d.Result.Files}.Blobs()
	case session.PartEnded:
		size += len(d.Text) + len(d.Native)
	case session.ToolCalled:
		size += len(d.Call.Arguments)
	case session.CompactionEnded:
		size += len(d.Summary)
	case session.Instructed:
		size += len(d.Value)
	case session.Created:
		size += len(d.Metadata)
	case session.Changed:
		size += len(d.Metadata)
	}
	total := int64(size)
	for _, blob := range blobs {
		total += blob.Size
	}
	return total
}

func filesBytes(files []session.File) (size int) {
	for _, f := range files {
		size += len(f.URI) + len(f.Name) + len(f.Description) + len(f.Data)
	}
	return size
}
