//! Budgets and reports.

use serde_json::json;

use crate::harness::{Folder, LANDING, Server, catalog, wait_for};

#[test]
fn a_goal_of_10_under_100_requests_at_once_serves_and_bills_10() {
    let server = Server::start(&[("sale", "goal: {impressions: 10}")], "--shards 3");
    let client = |number: usize| {
        let mut connection = server.connect();
        connection.ad(&format!("d{number}")).map(|ad| connection.get(&ad.impression_url).status)
    };
    let mut statuses: Vec<_> = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..100).map(|number| scope.spawn(move || client(number))).collect();
        clients.into_iter().filter_map(|client| client.join().unwrap()).collect()
    });
    statuses.extend((100..120).filter_map(client));
    assert_eq!(statuses, [204; 10]);
    assert_eq!(
        server.folder.report(&["served", "impressions", "unbilled_impressions", "spend"]),
        json!([[10, 10, 0, "0.042"]])
    );
}

#[test]
fn one_impression_fired_five_times_counts_once_also_after_its_campaign_ended() {
    let server = Server::start(&[("sale", "price: {cpm: 0.000001}")], "--shards 2");
    let ad = server.connect().ad("a").unwrap();
    server.folder.write("next.yaml", catalog(&[("sale", "end: 2020-01-01")]));
    server.folder.run("publish next.yaml --data data");
    assert_eq!([(); 5].map(|()| server.connect().get(&ad.impression_url).status), [204; 5]);
    assert_eq!(server.folder.report(&["campaign", "impressions", "spend"]), json!([["sale", 1, "0.000000001"]]));
}

#[test]
fn clicks_after_a_cpc_budget_is_spent_are_redirected_reported_and_unbilled() {
    let server = Server::start(&[("sale", "price: {cpc: 0.5}, budget: {total: 1}")], "--shards 2");
    let mut connection = server.connect();
    let ads: Vec<_> = (0..5).map(|number| connection.ad(&format!("d{number}")).unwrap()).collect();
    assert!(ads.iter().all(|ad| connection.get(&ad.click_url).header("location") == Some(LANDING)));
    assert!(connection.ad("late").is_none());
    assert_eq!(server.folder.report(&["clicks", "unbilled_clicks", "spend"]), json!([[5, 3, "1.00"]]));
    let events = server.folder.run("events --data data");
    assert_eq!([events.lines().count(), events.matches(r#""price":"0.50","billed":false"#).count()], [5, 3]);
}

#[test]
fn a_report_is_the_same_with_the_server_running_crashed_restarted_and_stopped() {
    let server =
        Server::start(&[("=sum", "price: {cpm: 9}, caps: {min_gap: 1h}"), ("plain", "advertiser: ACME")], "--shards 2");
    let mut connection = server.connect();
    let ads = [(); 4].map(|()| connection.ad("a").unwrap());
    ads[..3].iter().for_each(|ad| drop(connection.get(&ad.impression_url)));
    connection.get(&ads[1].click_url);
    let expected = "\
campaign,served,impressions,clicks,ctr,spend,ecpm,reach
'=sum,1,1,0,0.0,0.009,9.00,1
plain,3,2,1,0.5,0.0084,4.20,1
";
    let check = |folder: &Folder| {
        assert_eq!(
            folder.run("report --data data --format csv --columns served,impressions,clicks,ctr,spend,ecpm,reach"),
            expected
        )
    };
    check(&server.folder);
    let folder = server.crash();
    check(&folder);
    let server = folder.serve("--journal-retention 1ms");
    wait_for(|| server.folder.segments().is_empty().then(|| check(&server.folder)));

    let query = "--by advertiser,slot --from 1.1.2020";
    let rows = server.folder.json(&format!("report --data data --admin {} {query}", server.admin));
    assert_eq!(rows, server.folder.json(&format!("report --data data {query}")));
    assert_eq!([&rows[0]["advertiser"], &rows[0]["slot"], &rows[0]["spend"]], ["acme", "top", "0.0174"]);
    let folder = server.stop();
    check(&folder);
    assert_eq!(folder.json("report --data data --by creative --from 2020-01-01")[1]["served"], 3);
    assert_eq!(folder.json("report --data data --by day --campaign =sum")[0]["served"], 1);
    assert_eq!(folder.json("report --data data --by hour --to 2020-01-01"), json!([]));
}

#[test]
fn requests_and_ads_without_an_event_reach_the_report_by_themselves() {
    let server = Server::start(&[("sale", "caps: {min_gap: 1h}")], "");
    (0..4).for_each(|_| drop(server.connect().ad("a")));
    let slot = wait_for(|| {
        Some(server.folder.json("report --data data --by slot")[0].clone()).filter(|slot| slot["requests"] == 4)
    });
    assert_eq!(
        [&slot["served"], &slot["fill_rate"], &slot["rpm"], &slot["ctr"]],
        [&json!(1), &json!(0.25), &json!("0.00"), &json!(null)]
    );
    assert_eq!(server.folder.report(&["campaign", "served"]), json!([["sale", 1]]));
}

#[test]
fn a_slot_with_two_ads_is_one_filled_request() {
    let server = Server::start(&[("one", ""), ("two", "")], "");
    server.connect().ask(r#"{"slots": [{"id": "top", "count": 3}, {"id": "top"}]}"#);
    let slot = server.stop().json("report --data data --by slot --columns requests,fill_rate,served,no_fill_reasons");
    let reasons = json!({"already_in_response": 1});
    assert_eq!(
        slot,
        json!([{"slot": "top", "requests": 2, "fill_rate": 0.5, "served": 2, "no_fill_reasons": reasons}])
    );
}

#[test]
fn the_currency_cannot_change_under_money_that_was_billed() {
    let server = Server::start(&[("sale", "")], "");
    server.folder.write("euro.yaml", catalog(&[("sale", "")]) + "currency: EUR");
    server.folder.run("publish euro.yaml --data data");
    server.connect().get(&server.connect().ad("a").unwrap().impression_url);
    server.folder.fails("publish catalog.yaml --data data", 1, "spend here is in EUR");
}

#[test]
fn a_deleted_campaigns_ads_are_billed_within_its_last_budget_also_after_a_restart() {
    let server = Server::start(&[("sale", "price: {cpm: 1000}, budget: {total: 10}")], "--shards 2");
    let ads = ["a", "b", "c", "d"].map(|device| server.connect().ad(device).unwrap());
    server.folder.write("lower.yaml", catalog(&[("sale", "price: {cpm: 1000}, budget: {total: 2}")]));
    server.folder.run("publish lower.yaml --data data");
    server.folder.write("catalog.yaml", catalog(&[("other", "")]));
    let server = server.stop().serve("").stop().serve("");
    ads.iter().for_each(|ad| drop(server.connect().get(&ad.impression_url)));
    assert_eq!(server.folder.report(&["impressions", "spend"]), json!([[4, "2.00"]]));
}

#[test]
fn reports_divide_by_os_and_region_and_say_why_slots_were_not_filled() {
    let server = Server::start(&[("sale", "targeting: 'os = ios', caps: {min_gap: 1h}")], "--shards 2");
    let mut connection = server.connect();
    for (device, os, region) in
        [("a", "iOS", "Wien"), ("a", "IOS ", "wien"), ("b", "ios", "Tirol"), ("c", "=web", "Wien")]
    {
        let request =
            json!({"device": {"id": device}, "attributes": {"os": os, "region": region}, "slots": [{"id": "top"}]});
        if let Some(url) = connection.ask(&request.to_string()).json()["slots"][0]["ads"][0]["impression_url"].as_str()
        {
            connection.get(url);
        }
    }
    let folder = server.stop();
    let expected = "\
os,region,requests,fill_rate,impressions,reach,rpm,no_fill_reasons
'=web,wien,1,0.0,0,0,0.00,no_match 1
ios,tirol,1,1.0,1,1,4.20,
ios,wien,2,0.5,1,1,2.10,frequency_cap 1
";
    let columns = "requests,fill_rate,impressions,reach,rpm,no_fill_reasons";
    assert_eq!(folder.run(&format!("report --data data --by os,region --format csv --columns {columns}")), expected);
    assert_eq!(folder.json("report --data data --region WIEN --os iOS")[0]["spend"], "0.0042");
    folder.fails("report --data data --columns requests", 1, "no column `requests`");
    folder.fails("report --data data --by city", 2, "expected one of `campaign`");
    folder.fails("report --data data --from 01/02/2027", 1, "`from`");
    folder.fails("report --data elsewhere", 1, "no server has used elsewhere");
}

#[test]
fn each_campaign_shows_whether_it_is_on_pace_and_what_holds_it_back() {
    let flight = "goal: {impressions: 100000}, start: 2020-01-01, end: 2100-01-01";
    let campaigns = [
        ("first", "price: {cpm: 9}, goal: {impressions: 1}"),
        ("second", "price: {cpm: 8}, caps: {min_gap: 1h}"),
        ("third", "price: {cpm: 7}"),
        ("loser", flight),
        ("narrow", &format!("{flight}, targeting: 'os = ios'")),
        ("resting", "paused: true"),
    ];
    let server = Server::start(&campaigns, "--shards 2");
    (0..5).for_each(|_| drop(server.connect().get(&server.connect().ad("a").unwrap().impression_url)));
    let all =
        wait_for(|| Some(server.folder.json("delivery --data data")).filter(|all| all[5]["outcomes"]["served"] == 0.6));
    let summary = all.as_array().unwrap().iter().map(|row| json!([row["campaign"], row["pace"], row["held_back_by"]]));
    assert_eq!(
        json!(Vec::from_iter(summary)),
        json!([
            ["first", "complete", "budget_reached"],
            ["loser", "behind", "outranked"],
            ["narrow", "behind", "targeting"],
            ["resting", "paused", "paused"],
            ["second", "unpaced", "frequency_cap"],
            ["third", "unpaced", "outranked"],
        ])
    );
    server.folder.fails("delivery --data data --campaign secnod", 1, "`second`");
}

#[test]
fn a_paced_campaign_without_a_rival_is_held_back_by_its_pace_and_an_empty_sample_blames_nothing() {
    let text = catalog(&[("paced", "goal: {daily: {impressions: 200000}}, pacing: even, targeting: 'not has os'")]);
    let server = Folder::with_catalog(&(text.clone() + "sample: {no_fills: 0}")).serve("--shards 1");
    let row = || server.folder.json("delivery --data data")[0].clone();
    assert_eq!(row()["held_back_by"], "no_traffic");
    server.connect().ask(r#"{"attributes": {"os": "ios"}, "slots": [{"id": "top"}]}"#);
    wait_for(|| row()["held_back_by"].is_null().then_some(()));

    server.folder.write("catalog.yaml", text + "sample: {no_fills: 100%}");
    server.folder.run("publish catalog.yaml --data data");
    (0..20).for_each(|_| drop(server.connect().ad("a")));
    let request = crate::harness::ad_request("a").replace(' ', "");
    wait_for(|| {
        server.folder.json(&format!("explain --data data {request}"))["slots"][0]["campaigns"][0]["reason"]
            .is_null()
            .then_some(())
    });
    assert_eq!(wait_for(|| Some(row()).filter(|row| row["sampled"] == 20))["held_back_by"], "ahead_of_pace");
}
