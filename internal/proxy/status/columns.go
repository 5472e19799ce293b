package status

import "strings"

// Column is a position in HAProxy 2.6's show stat.
type Column int

// The columns that the balancer has values for.
const (
	ColProxy             Column = 0
	ColName              Column = 1
	ColQueued            Column = 2
	ColMaxQueued         Column = 3
	ColSessions          Column = 4
	ColMaxSessions       Column = 5
	ColSessionLimit      Column = 6
	ColTotalSessions     Column = 7
	ColBytesIn           Column = 8
	ColBytesOut          Column = 9
	ColDeniedRequests    Column = 10
	ColConnectErrors     Column = 13
	ColResponseErrors    Column = 14
	ColRetries           Column = 15
	ColRedispatches      Column = 16
	ColStatus            Column = 17
	ColWeight            Column = 18
	ColActive            Column = 19
	ColBackup            Column = 20
	ColFailedChecks      Column = 21
	ColDowns             Column = 22
	ColSinceChange       Column = 23
	ColDowntime          Column = 24
	ColQueueLimit        Column = 25
	ColProcess           Column = 26
	ColProxyID           Column = 27
	ColServerID          Column = 28
	ColThrottle          Column = 29
	ColPicked            Column = 30
	ColType              Column = 32
	ColRate              Column = 33
	ColMaxRate           Column = 35
	ColCheckStatus       Column = 36
	ColCheckCode         Column = 37
	ColCheckMillis       Column = 38
	ColClientAborts      Column = 49
	ColServerAborts      Column = 50
	ColSinceUsed         Column = 55
	ColCheckInfo         Column = 56
	ColCheckText         Column = 65
	ColRise              Column = 67
	ColFall              Column = 68
	ColHealth            Column = 69
	ColAddress           Column = 73
	ColMode              Column = 75
	ColBalance           Column = 76
	ColConnectionRate    Column = 77
	ColMaxConnectionRate Column = 78
	ColConnections       Column = 79
	ColDeniedConnections Column = 81
	ColUserWeight        Column = 99
	ColDivider           Column = 103

	columnCount = 128
)

// columnTable is every column as NAME:TAGS:TYPE, the way that show stat typed describes it.
// A bare name is never filled.
const columnTable = `
pxname:KNS:str svname:KNS:str qcur:MGP:u32 qmax:MMP:u32 scur:MGP:u32 smax:MMP:u32 slim:CLP:u32 stot:MCP:u64 bin:MCP:u64
bout:MCP:u64 dreq:MCP:u64 dresp:MCP:u64 ereq:MCP:u64 econ:MCP:u64 eresp:MCP:u64 wretr:MCP:u64 wredis:MCP:u64
status:SGP:str weight:MaP:u32 act:SGP:u32 bck:SGP:u32 chkfail:MCP:u64 chkdown:MCP:u64 lastchg:MAP:u32 downtime:MCP:u32
qlimit:CGS:u32 pid:KGP:u32 iid:KGS:u32 sid:KGS:u32 throttle:MaP:u32 lbtot:MCP:u64 tracked type:CGS:u32 rate:MRP:u32
rate_lim:CLP:u32 rate_max:MMP:u32 check_status:MOP:str check_code:MOP:u32 check_duration:MDP:u64 hrsp_1xx:MCP:u64
hrsp_2xx:MCP:u64 hrsp_3xx:MCP:u64 hrsp_4xx:MCP:u64 hrsp_5xx:MCP:u64 hrsp_other:MCP:u64 hanafail req_rate:MRP:u32
req_rate_max:MMP:u32 req_tot:MCP:u64 cli_abrt:MCP:u64 srv_abrt:MCP:u64 comp_in:MCP:u64 comp_out:MCP:u64 comp_byp:MCP:u64
comp_rsp:MCP:u64 lastsess:MAP:s32 last_chk:MOP:str last_agt qtime:MaP:u32 ctime:MaP:u32 rtime:MaP:u32 ttime:MaP:u32
agent_status agent_code agent_duration check_desc:MOP:str agent_desc check_rise:CGS:u32 check_fall:CGS:u32
check_health:CGS:u32 agent_rise agent_fall agent_health addr:CGS:str cookie mode:CGS:str algo:CGS:str conn_rate:MRP:u32
conn_rate_max:MMP:u32 conn_tot:MCP:u64 intercepted:MCP:u64 dcon:MCP:u64 dses:MCP:u64 wrew:MCP:u64 connect:MCP:u64
reuse:MCP:u64 cache_lookups:MCP:u64 cache_hits:MCP:u64 srv_icur:MGP:u32 src_ilim qtime_max:MMP:u32 ctime_max:MMP:u32
rtime_max:MMP:u32 ttime_max:MMP:u32 eint:MCP:u64 idle_conn_cur:MGP:u32 safe_conn_cur:MGP:u32 used_conn_cur:MGP:u32
need_conn_est:MGP:u32 uweight:MaP:u32 agg_server_status:MGP:u32 agg_server_check_status:MGP:u32 agg_check_status:MGP:u32
- ssl_sess:MCP:u64 ssl_reused_sess:MCP:u64 ssl_failed_handshake:MCP:u64 h2_headers_rcvd:MCP:u64 h2_data_rcvd:MCP:u64
h2_settings_rcvd:MCP:u64 h2_rst_stream_rcvd:MCP:u64 h2_goaway_rcvd:MCP:u64 h2_detected_conn_protocol_errors:MCP:u64
h2_detected_strm_protocol_errors:MCP:u64 h2_rst_stream_resp:MCP:u64 h2_goaway_resp:MCP:u64 h2_open_connections:MGP:u64
h2_backend_open_streams:MGP:u64 h2_total_connections:MCP:u64 h2_backend_total_streams:MCP:u64
h1_open_connections:MGP:u64 h1_open_streams:MGP:u64 h1_total_connections:MCP:u64 h1_total_streams:MCP:u64
h1_bytes_in:MCP:u64 h1_bytes_out:MCP:u64 h1_spliced_bytes_in:MCP:u64 h1_spliced_bytes_out:MCP:u64`

// columns returns a Field without a value for each column.
func columns() []Field {
	fields := make([]Field, 0, columnCount)
	for word := range strings.FieldsSeq(columnTable) {
		fields = append(fields, NewField(len(fields), word, ""))
	}
	return fields
}
